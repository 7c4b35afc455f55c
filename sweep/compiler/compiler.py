"""This module compiles sources for one target, through the cache and a pool of processes."""

import hashlib
import json
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import psutil

from sweep.compiler.cache import Cache, cache_folder
from sweep.compiler.code import CompiledCode, CompileFailed, Resources
from sweep.compiler.process import CompilerProcess
from sweep.compiler.resources import from_amd_note, from_ptxas_log
from sweep.compiler.toolchains import PYTHON_CALL, Toolchain
from sweep.core.units import MIB

DEADLINE_S = 120.0  # for one source, which usually takes a second or two
_MEMORY_PER_PROCESS_BYTES = 512 * MIB
_LONGEST_ERROR = 400


def usable_cores() -> int:
    """Returns how many compilers this process can run at once, within its container's limits."""
    from joblib import cpu_count  # slow to import, and few processes ask

    fitting = psutil.virtual_memory().available // _MEMORY_PER_PROCESS_BYTES
    return max(min(int(cpu_count()), fitting), 1)


def _encoded(source: str | bytes) -> bytes:
    return source.encode() if isinstance(source, str) else source


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    return (errors or lines or ["it gave neither code nor a reason"])[0][:_LONGEST_ERROR]


class Compiler:
    """A Compiler compiles sources with one toolchain. Each calling thread gets its own process."""

    def __init__(self, toolchain: Toolchain, niceness: int = 0) -> None:
        self.toolchain = toolchain
        # A provider's code is not kept, since nothing would show that its compiler has changed.
        self.cache = Cache(None if toolchain.name == PYTHON_CALL else cache_folder())
        self._niceness, self.deadline_s = niceness, DEADLINE_S
        self._lock = threading.Lock()
        self._idle: list[CompilerProcess] = []
        self._busy: set[CompilerProcess] = set()

    def key(self, source: str | bytes) -> str:
        toolchain = self.toolchain
        decisive = json.dumps([toolchain.options, toolchain.target, toolchain.identity])
        return hashlib.sha256(decisive.encode() + _encoded(source)).hexdigest()

    def compile(self, source: str | bytes) -> CompiledCode:
        """Compiles a source. A compiler's error, crash or hang becomes the result's `failure`."""
        if cached := self.cache.get(key := self.key(source)):
            return cached
        toolchain, started_s = self.toolchain, time.monotonic()
        try:
            with self._process() as process:
                code, log = process.compile(toolchain, _encoded(source), self.deadline_s)
        except (CompileFailed, OSError) as error:
            code, log = b"", str(error)
        compile_s = time.monotonic() - started_s
        if not code:
            failure = f"{toolchain.name} failed for {toolchain.target}: {_first_error(log)}"
            return CompiledCode(key, failure=failure, compile_s=compile_s)
        resources = self._resources(code, log)
        compiled = CompiledCode(key, zlib.compress(code), resources, compile_s=compile_s)
        self.cache.put(compiled)
        return compiled

    def _resources(self, code: bytes, log: str) -> Mapping[str, Resources]:
        if self.toolchain.name == PYTHON_CALL:
            return {}
        return from_ptxas_log(log) if self.toolchain.name == "NVRTC" else from_amd_note(code)

    @contextmanager
    def _process(self) -> Iterator[CompilerProcess]:
        with self._lock:
            while self._idle and not self._idle[-1].is_usable:
                self._idle.pop().close()
            process = self._idle.pop() if self._idle else CompilerProcess(self._niceness)
            self._busy.add(process)
        try:
            yield process
        except BaseException:
            process.kill()  # its answer would otherwise be taken for the next source's
            raise
        finally:
            with self._lock:
                self._busy.remove(process)
                self._idle.append(process)

    def close(self) -> None:
        """Ends every process, which fails the compilations under way. Later ones start anew."""
        with self._lock:
            for process in self._busy:
                process.kill()
            while self._idle:
                self._idle.pop().close()
