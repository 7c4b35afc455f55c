"""Loads ROCm's shared libraries. Importing this needs hip-python."""

import ctypes
import os

from rocm.bindings.util.paths import get_library_path

from sweep.core.errors import SweepError

_ROCM_REMEDY = "install ROCm, or set ROCM_PATH to the folder that holds its lib/"


def unset_variables(*prefixes: str) -> None:
    """Call before loading the library that would obey them."""
    for variable in list(os.environ):
        if variable.startswith(prefixes):
            del os.environ[variable]


def load_library(name: str, symbol: str) -> ctypes.CDLL:
    """The library that hip-python uses, which itself would not say why one fails to load."""
    try:
        library = ctypes.CDLL(os.fsdecode(get_library_path(name)))
        getattr(library, symbol)
    except (OSError, AttributeError) as error:
        raise SweepError(f"lib{name}.so cannot be loaded ({error}); {_ROCM_REMEDY}") from error
    return library
