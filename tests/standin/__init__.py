"""Stand-in ROCm libraries, which the real hip-python loads through ROCM_PATH. See docs/amd.md."""

from tests.standin.build import rocm_environment
from tests.standin.catalog import default_index, fastest_index, solutions, time_us

__all__ = ["default_index", "fastest_index", "rocm_environment", "solutions", "time_us"]
