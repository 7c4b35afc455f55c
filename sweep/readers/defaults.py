"""What the options tell the readers: values that a file leaves out, and which parts to read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class InputDefaults:
    """None leaves it to the reader, which then notes what it assumed."""

    dtype: str | None = None  # by our name
    trans: str | None = None  # such as "TN"
    batch: int | None = None
    names: tuple[str, ...] = ()  # globs for the names of size lists and tests
    order: str | None = None  # "row" or "column", for a table of M, N and K

    def wants(self, name: str) -> bool:
        return not self.names or any(fnmatchcase(name, each) for each in self.names)


NO_DEFAULTS = InputDefaults()
