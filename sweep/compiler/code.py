"""What is asked of a compiler, and what comes back. Both travel between nodes."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.core.errors import Unsupported


class CompileFailed(Unsupported):
    """The compiler refused a text, crashed on it or hung."""


class Resources(NamedTuple):
    """What one function of a code object takes. All but the LDS is per thread."""

    registers: int
    lds_bytes: int  # the static part
    scratch_bytes: int
    spilled_bytes: int  # registers that are kept in scratch memory


@dataclass(frozen=True)
class CompileRequest:
    """A request to compile one source. Two requests for the same source are equal."""

    target: str
    compiler: str  # its identity: no other may build this
    variant: str  # identifies the source
    write: Callable[[], str | bytes] = field(compare=False)  # returns the source


@dataclass(frozen=True)
class CompiledCode:
    key: str  # a digest of the source, options, target and compiler
    packed: bytes = field(default=b"", repr=False)  # compressed, since a driver holds thousands
    # By function. It is empty for an image that does not say.
    resources: Mapping[str, Resources] = field(default_factory=dict)
    failure: str = ""
    compile_s: float | None = None  # None when it came from the cache

    @property
    def code(self) -> bytes:
        return zlib.decompress(self.packed) if self.packed else b""
