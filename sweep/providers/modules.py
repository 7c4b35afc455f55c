"""This module tracks the code objects loaded on a device, which solutions and problems share."""

from typing import Any, NamedTuple
from weakref import WeakSet

from sweep.compiler.code import CompiledCode
from sweep.runtimes.gpu import GpuRuntime

_MOST_UNUSED = 256  # kept for the next problem, which often has the same kernels


class Module(NamedTuple):
    """A Module is one code object that is loaded on the device."""

    handle: Any
    users: WeakSet[Any]  # it stays loaded while any of these exists


class Modules:
    """Modules loads each code object once, and unloads those that have long been unused."""

    def __init__(self, runtime: GpuRuntime) -> None:
        self._runtime = runtime
        self._loaded: dict[str, Module] = {}  # by the code's key, the longest unused first

    def get(self, compiled: CompiledCode) -> Module:
        module = self._loaded.pop(compiled.key, None)
        self._loaded[compiled.key] = module or Module(self._runtime.load(compiled.code), WeakSet())
        return self._loaded[compiled.key]

    def trim(self) -> None:
        unused = [key for key, module in self._loaded.items() if not module.users]
        if surplus := unused[: max(len(unused) - _MOST_UNUSED, 0)]:
            self._runtime.synchronize()
            for key in surplus:
                self._runtime.unload(self._loaded.pop(key).handle)
