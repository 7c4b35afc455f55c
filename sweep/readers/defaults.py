"""This module holds what the command-line options tell the readers."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from sweep.core.options import RunOptions


@dataclass(frozen=True)
class InputDefaults:
    """InputDefaults supplies the values that a file leaves out, and names the parts to read.

    Where a field is None, the reader chooses a value and notes what it assumed.
    """

    dtype: str | None = None  # a key of DTYPES
    trans: str | None = None  # such as "TN"
    batch: int | None = None
    names: tuple[str, ...] = ()  # globs for the names of size lists and tests
    order: str | None = None  # "row" or "column", for a table of M, N and K
    for_tensile: bool = False  # a checkout is to build the kernels, and needs a config's own terms
    options: RunOptions = field(default_factory=RunOptions)  # for those that one reader uses

    def wants(self, name: str) -> bool:
        return not self.names or any(fnmatchcase(name, each) for each in self.names)


NO_DEFAULTS = InputDefaults()
