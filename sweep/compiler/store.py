"""This module holds one process's compilers, and the code that it has compiled or been sent."""

import threading
from collections.abc import Mapping

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.compiler import Compiler
from sweep.compiler.toolchains import PYTHON_CALL, Toolchain, find_toolchain


class Compilers:
    """Compilers holds one Compiler per toolchain, started on first use. Threads may share it."""

    def __init__(self, niceness: int = 0) -> None:
        self._niceness, self._lock = niceness, threading.Lock()
        self._started: dict[tuple[str, bool], Compiler] = {}

    def find(self, target: str, identity: str = "") -> Compiler:
        """Returns this machine's compiler, whose identity may differ. Raises SweepError."""
        key = target, identity == PYTHON_CALL
        with self._lock:
            if key not in self._started:
                python = Toolchain(PYTHON_CALL, "", target, ())
                toolchain = python if identity == PYTHON_CALL else find_toolchain(target)
                self._started[key] = Compiler(toolchain, self._niceness)
            return self._started[key]

    def compile(self, request: CompileRequest) -> CompiledCode:
        return self.find(request.target, request.compiler).compile(request.write())


class CodeStore:
    """A CodeStore holds a worker's compiled code and failures, and compiles what it lacks."""

    def __init__(self) -> None:
        self.compilers = Compilers()
        self._codes: dict[CompileRequest, CompiledCode] = {}

    def add(self, codes: Mapping[CompileRequest, CompiledCode]) -> None:
        self._codes |= codes
        for request, compiled in codes.items():
            cache = self.compilers.find(request.target, request.compiler).cache
            if not cache.get(compiled.key):
                cache.put(compiled)

    def get(self, request: CompileRequest) -> CompiledCode:
        if request not in self._codes:
            self._codes[request] = self.compilers.compile(request)
        return self._codes[request]
