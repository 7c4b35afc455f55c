"""This module defines the members of a grouped GEMM, and reads and writes them as text."""

from typing import NamedTuple

from sweep.core.errors import suggest
from sweep.core.values import Value

MOST_MEMBERS = 1024
LEADING_DIMENSIONS = ("lda", "ldb", "ldc", "ldd", "lde")


class Member(NamedTuple):
    """A Member is the sizes of one GEMM in a group. A leading dimension of 0 means no padding."""

    m: int
    n: int
    k: int
    lda: int = 0
    ldb: int = 0
    ldc: int = 0
    ldd: int = 0
    lde: int = 0

    @property
    def is_empty(self) -> bool:
        """Says whether it has no output. With a k of 0 it still writes beta times C."""
        return not (self.m and self.n)

    @property
    def padding(self) -> dict[str, int]:
        return {name: ld for name in LEADING_DIMENSIONS if (ld := getattr(self, name))}

    def __str__(self) -> str:
        padding = "".join(f"/{name}={ld}" for name, ld in self.padding.items())
        return f"{self.m}x{self.n}x{self.k}{padding}"


def read_members(value: Value) -> tuple[Member, ...]:
    """Reads words such as `512x16x64 512x0x64 512x7x64/lda=72`."""
    words = value.text.split()
    if len(words) > MOST_MEMBERS:
        raise value.error(f"which has over {MOST_MEMBERS} members; split the group")
    return tuple(_read_member(Value(word, "a member", value.place)) for word in words)


def _read_member(value: Value) -> Member:
    size, *settings = value.text.split("/")
    if len(extents := size.lower().replace("\u00d7", "x").split("x")) != 3:
        raise value.error("which is not a size; write MxNxK, such as 512x16x64")
    texts = dict(zip("mnk", extents, strict=True))
    for name, _, text in (each.partition("=") for each in settings):
        if name not in LEADING_DIMENSIONS:
            raise value.error(f"whose {name!r} is not known; {suggest(name, LEADING_DIMENSIONS)}")
        texts[name] = text
    return Member(
        **{
            name: Value(text, f"{name} in {value.text}", value.place).integer(least=0)
            for name, text in texts.items()
        }
    )
