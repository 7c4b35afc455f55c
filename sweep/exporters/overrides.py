"""This module defines what the hipBLASLt, rocBLAS, TunableOp and aiter formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sweep.core.problem import Problem
from sweep.core.workload import Entry
from sweep.providers import BUILT, HIPBLASLT, ROCBLAS, TENSILE
from sweep.providers.base import Solution

TITLES = {HIPBLASLT: "hipBLASLt", ROCBLAS: "rocBLAS", TENSILE: "Tensile", BUILT: "--library"}
MOST_NAMED = 20  # problems or lines in one message


class CannotHold(Exception):
    """CannotHold means that a problem or solution cannot go into the file, and says why."""


class Origin(NamedTuple):
    """An Origin is the device model and the library builds on which the indexes were found."""

    model: str
    target: str  # with its features: gfx942:sramecc+:xnack-
    compute_units: int
    builds: Mapping[str, str]
    rocblas_lists_negatives: bool = False

    @property
    def arch(self) -> str:
        return self.target.partition(":")[0]


class Choice(NamedTuple):
    """A Choice is the solution to deploy for one problem."""

    entry: Entry  # with its problem in the device's own fp8
    key: Hashable
    library: str
    name: str
    solution_index: int  # as the library's API has it, or 0 for a fork
    time_us: float
    workspace_bytes: int  # that it needs or, where a run did not store that, was allowed

    @property
    def problem(self) -> Problem:
        return self.entry.problem


class ExportOutput(NamedTuple):
    """An ExportOutput holds the files to write, the variables that enable them, and notes."""

    files: dict[Path, str]
    variables: dict[str, str]
    notes: list[str]


class FileFault(NamedTuple):
    """A FileFault is one thing that is wrong with some lines of a deployed file."""

    kind: str
    lines: list[int]
    message: str


class Item(NamedTuple):
    """An Item is an entry of a file that the consumer loads."""

    line: int
    key: Hashable
    library: str | None  # None where the solution is not a library's index
    solution_index: int  # as the file has it
    problem: Problem | None  # None where the entry does not spell out a valid one
    name: str = ""  # the solution's, where the consumer compares it
    device: tuple[str, int] | None = None  # the only architecture and CU count that it serves


@dataclass
class Loaded:
    """Loaded is a deployed file as its consumer reads it."""

    path: str = ""
    entries: int = 0  # dropped ones included
    items: list[Item] = field(default_factory=list)
    faults: list[FileFault] = field(default_factory=list)
    # The stamp (see `stamp_of`) and its line, for each library that the file names and for "arch".
    stamps: dict[str, tuple[str, int]] = field(default_factory=dict)
    validators: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)  # on what could not be checked

    def drop(self, line: int, why: str) -> None:
        self.faults.append(FileFault("dropped", [line], why))


class LoggedCalls(NamedTuple):
    """LoggedCalls are a log's calls of one problem that the file served, or that it did not."""

    entry: Entry
    is_covered: bool


class LogReading(NamedTuple):
    """A LogReading is what a log that was taken after deployment says about a file."""

    used: set[int] | None  # the lines that took effect, or None if the log does not tell
    calls: list[LoggedCalls]


class RowRules(ABC):
    """RowRules say which problems share a row of a deployed file, and which solutions it takes."""

    title: str
    libraries: tuple[str, ...]  # whose solutions it can load
    # The most that a hipBLASLt solution may need, and what happens to one that needs more.
    workspace_bytes: int | None = None
    beyond_workspace = "would be passed over"
    needs_verified_gain = False

    @abstractmethod
    def key(self, problem: Problem) -> Hashable:
        """Returns the key by which the consumer looks this problem up, or raises CannotHold."""

    def keys(self, entry: Entry) -> Sequence[Hashable]:
        """Returns every key under which the application makes these calls."""
        return [self.key(entry.problem)]

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        if choice.solution_index < 1:
            raise CannotHold(f"{self.title} takes no index below 1")


class FileReader(ABC):
    """A FileReader reads a deployed file the way its consumer does."""

    title: str
    on_collision: str  # what it does with entries that share a key
    log_recipe: str  # the variables under which it logs the entries that it uses

    @abstractmethod
    def load(self, text: str) -> Loaded:
        """Parses `text`, which still has its carriage returns and byte order mark."""

    @abstractmethod
    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading: ...


class OverrideFormat(RowRules, FileReader):
    """An OverrideFormat writes and reads a file that names a library's solutions by index."""

    @abstractmethod
    def recognises(self, text: str) -> bool: ...

    def dropped_by(self, item: Item, builds: Mapping[str, str]) -> str:
        """Returns why these builds would drop an item that others load, or an empty string."""
        return ""

    def find_solution(self, item: Item, offered: Sequence[Solution], build: str) -> Solution | None:
        """Returns the solution that an item names, among those offered for its problem."""
        return next((each for each in offered if each.index == item.solution_index), None)

    def load_local(self) -> Loaded | None:
        """Returns the versions that this machine's consumer reports, if writing needs them."""
        return None

    def prepare(self, origin: Origin, like: Loaded | None, workspace_bytes: int | None) -> None:
        """Takes what writing needs: a file from the target, and the application's workspace."""
        if workspace_bytes is not None:
            self.workspace_bytes = workspace_bytes

    @abstractmethod
    def render(
        self, choices: Sequence[Choice], others: Sequence[Problem], origin: Origin, path: Path
    ) -> ExportOutput:
        """Returns the files. `others` are the problems that have a key and get no entry."""


def stamp_of(library: str, build: str) -> str:
    """Returns the part of a build that files are matched by.

    hipBLASLt's version has two spellings, so only its git revision is used.
    """
    return build.partition("-")[2] if library == HIPBLASLT else build
