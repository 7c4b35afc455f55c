"""This module adds up what compiling has cost."""

import time
from dataclasses import dataclass

from sweep.compiler.code import CompiledCode
from sweep.core.units import count


@dataclass
class CompileTotals:
    """CompileTotals counts sources and their compile time. Several solutions may share one."""

    compiled: int = 0
    cached: int = 0
    failed: int = 0
    compiler_s: float = 0.0  # summed over the processes
    wall_s: float = 0.0  # during which any compiler was at work
    cores: int = 0

    def __post_init__(self) -> None:
        self._active_since_s: float | None = None

    @property
    def sources(self) -> int:
        return self.compiled + self.cached + self.failed

    def add(self, compiled: CompiledCode) -> None:
        self.compiler_s += compiled.compile_s or 0
        if compiled.failure:
            self.failed += 1
        elif compiled.compile_s is None:
            self.cached += 1
        else:
            self.compiled += 1

    def note_activity(self, active: bool) -> None:
        now_s = time.monotonic()
        if self._active_since_s is not None:
            self.wall_s += now_s - self._active_since_s
        self._active_since_s = now_s if active else None

    def __str__(self) -> str:
        return (
            f"{count(self.sources, 'code object')}: {self.compiled:,} compiled, "
            f"{self.cached:,} from the cache, {self.failed:,} failed; "
            f"{self.compiler_s:,.1f} s of compiling in {self.wall_s:,.1f} s "
            f"on {count(self.cores, 'core')}"
        )
