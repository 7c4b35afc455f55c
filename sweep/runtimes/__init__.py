"""This package provides memory, timing and device arithmetic for `hip`, `cuda` and `cpu`."""

from importlib import import_module

from sweep.core.errors import SweepError
from sweep.runtimes.base import Runtime

_CLASSES = {"hip": "HipRuntime", "cuda": "CudaRuntime", "cpu": "CpuRuntime"}
_BINDINGS = {"hip": "'hip-python[libraries]>=10'", "cuda": "'.[cuda]' in the gemm-sweep checkout"}


def runtime_class(name: str) -> type[Runtime]:
    """Imports a runtime on demand, since vendor bindings are slow to load and may be absent."""
    try:
        module = import_module(f"sweep.runtimes.{name}")
    except ImportError as error:
        raise SweepError(
            f"the Python bindings for {name} cannot be imported ({error}); "
            f"run pip install {_BINDINGS[name]}"
        ) from error
    found: type[Runtime] = getattr(module, _CLASSES[name])
    return found
