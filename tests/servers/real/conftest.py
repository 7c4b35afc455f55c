"""These tests run the servers' own source and PyTorch, and only under `make test-servers`."""

import os

if not os.environ.get("SWEEP_SERVERS"):
    collect_ignore_glob = ["test_*.py"]
