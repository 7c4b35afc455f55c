"""This module defines a compiler's requests and results. Both travel between nodes."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.core.errors import Unsupported


class CompileFailed(Unsupported):
    """CompileFailed means that the compiler refused a source, crashed on it or hung."""


class Resources(NamedTuple):
    """Resources are the registers and memory that one function uses, per thread but for the LDS."""

    registers: int
    lds_bytes: int  # the static part
    scratch_bytes: int
    spilled_bytes: int  # registers that are kept in scratch memory


@dataclass(frozen=True)
class CompileRequest:
    """A CompileRequest asks for one source to be compiled. Requests for one source are equal."""

    target: str
    compiler: str  # the identity of the only compiler that may compile this
    variant: str  # identifies the source
    write: Callable[[], str | bytes] = field(compare=False)  # returns the source
    # Only a fork for Tensile has this. Those with the same text can be built into one library.
    batch: str = field(default="", compare=False)


@dataclass(frozen=True)
class CompiledCode:
    """CompiledCode is the result of compiling one source: a code object, or why there is none."""

    key: str  # a digest of the source, options, target and compiler
    packed: bytes = field(default=b"", repr=False)  # compressed, since a driver holds thousands
    # The keys are function names. It is empty for code that does not state its resources.
    resources: Mapping[str, Resources] = field(default_factory=dict)
    failure: str = ""
    compile_s: float | None = None  # None when it came from the cache

    @property
    def code(self) -> bytes:
        return zlib.decompress(self.packed) if self.packed else b""
