"""These tests run against Debian's real hipBLASLt and rocBLAS, and only under `make test-rocm`."""

import os

if not os.environ.get("SWEEP_REAL_ROCM"):
    collect_ignore_glob = ["test_*.py"]
