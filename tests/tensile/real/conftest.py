"""These tests run the real generators and Debian's rocBLAS, and only under `make test-tensile`."""

import os

if not os.environ.get("AS_MI300X"):
    collect_ignore_glob = ["test_*.py"]
