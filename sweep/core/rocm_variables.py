"""This module names the environment variables through which ROCm's libraries would skew a run."""

import os

# Workers unset these. An override file would become the default that gains are measured against,
# opening a log truncates it though it may be the input, and each check adds to a launch's time.
_IGNORED_PREFIXES = (
    *("HIPBLASLT_TUNING_", "HIPBLASLT_LOG_", "HIPBLASLT_CHECK_", "HIPSPARSELT_LOG_"),
    *("ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH", "ROCBLAS_LAYER", "ROCBLAS_LOG_", "ROCBLAS_CHECK_"),
)
# These change defaults and times. They are to be the application's, so a run only records them.
_RECORDED_PREFIXES = (
    *("TENSILE_SOLUTION_SELECTION_METHOD", "TENSILE_STREAMK_", "TENSILE_PERSISTENT_"),
    *("HIPBLASLT_ADAPTIVE_SM_COUNT", "ROCBLAS_USE_HIPBLASLT"),
)


def unset_ignored_variables() -> None:
    """Must be called before any of the libraries is loaded, since rocBLAS may call hipBLASLt."""
    for name in [name for name in os.environ if name.startswith(_IGNORED_PREFIXES)]:
        del os.environ[name]


def recorded_variables() -> dict[str, str]:
    return {
        name: os.environ[name] for name in sorted(os.environ) if name.startswith(_RECORDED_PREFIXES)
    }
