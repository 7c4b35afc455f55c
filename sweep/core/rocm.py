"""This module loads ROCm's shared libraries. Importing it needs hip-python."""

import ctypes
import os
import re
from importlib.util import find_spec

from rocm.bindings.util.paths import get_library_path

from sweep.core.errors import SweepError


def library_path(name: str) -> str:
    """Returns the path by which hip-python asks for a library, which may be a bare file name."""
    return os.fsdecode(get_library_path(name))


def _remedy(name: str, error: Exception) -> str:
    if re.search(r"(GLIBCXX|CXXABI)_[\d.]+' not found", str(error)):
        return "put the folder of a newer libstdc++.so.6, such as ROCm's, first in LD_LIBRARY_PATH"
    if isinstance(error, AttributeError):
        return "it is too old; install ROCm 6.4 or later"
    if not str(error).startswith(library_path(name)):
        return "put the folder of the library that it needs in LD_LIBRARY_PATH"
    if find_spec("rocm_sdk"):
        return "the rocm_sdk wheel outranks ROCM_PATH, so complete that installation or remove it"
    return (
        f"install ROCm with its -dev packages, since only they have the name lib{name}.so, "
        "or set ROCM_PATH to the folder that holds its lib/"
    )


def load_library(name: str, symbol: str) -> ctypes.CDLL:
    """Loads the library that hip-python uses, which itself would not say why one fails to load."""
    try:
        library = ctypes.CDLL(library_path(name))
        getattr(library, symbol)
    except (OSError, AttributeError) as error:
        raise SweepError(
            f"lib{name}.so cannot be loaded ({error}); {_remedy(name, error)}"
        ) from error
    return library
