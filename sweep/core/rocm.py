"""This module loads ROCm's shared libraries. Importing it needs hip-python."""

import ctypes
import os

from rocm.bindings.util.paths import get_library_path

from sweep.core.errors import SweepError

_ROCM_REMEDY = "install ROCm, or set ROCM_PATH to the folder that holds its lib/"


def unset_variables(*prefixes: str) -> None:
    """Unsets environment variables by prefix. Call it before loading a library that reads them."""
    for variable in list(os.environ):
        if variable.startswith(prefixes):
            del os.environ[variable]


def load_library(name: str, symbol: str) -> ctypes.CDLL:
    """Loads the library that hip-python uses, because hip-python does not say why a load fails."""
    try:
        library = ctypes.CDLL(os.fsdecode(get_library_path(name)))
        getattr(library, symbol)
    except (OSError, AttributeError) as error:
        raise SweepError(f"lib{name}.so cannot be loaded ({error}); {_ROCM_REMEDY}") from error
    return library
