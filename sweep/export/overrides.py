"""This module defines what the hipBLASLt, rocBLAS, TunableOp and aiter formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sweep.core.problem import Problem
from sweep.providers import HIPBLASLT, ROCBLAS
from sweep.providers.base import Solution

TITLES = {HIPBLASLT: "hipBLASLt", ROCBLAS: "rocBLAS"}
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

    problem: Problem
    library: str
    solution_index: int  # as the library's API has it
    time_us: float
    workspace_bytes: int  # the limit under which it was tuned
    rotating_bytes: int = 0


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

    def drop(self, line: int, why: str) -> None:
        self.faults.append(FileFault("dropped", [line], why))


class OverrideFormat(ABC):
    """An OverrideFormat writes a file of winners, and reads one the way its consumer does."""

    title: str
    libraries: tuple[str, ...]  # whose solutions it can load
    on_collision: str  # what it does with entries that share a key
    log_recipe: str  # the variables under which it logs the entries that it uses
    tries_in_turn = False  # whether a key may have several entries

    @abstractmethod
    def recognises(self, text: str) -> bool: ...

    @abstractmethod
    def load(self, text: str) -> Loaded:
        """Parses `text`, which still has its carriage returns and byte order mark."""

    @abstractmethod
    def used(self, items: Sequence[Item], log: Iterable[str]) -> set[int] | None:
        """Returns the lines of the items that took effect, or None if the log does not tell."""

    def find_solution(self, item: Item, offered: Sequence[Solution], build: str) -> Solution | None:
        """Returns the solution that an item names, among those offered for its problem."""
        return next((each for each in offered if each.index == item.solution_index), None)

    def load_local(self) -> Loaded | None:
        """Returns the versions that this machine's consumer reports, if writing needs them."""
        return None

    def prepare(self, like: Loaded | None) -> None:  # noqa: B027
        """Takes what writing needs from a file that was written on the target machine."""

    @abstractmethod
    def key(self, problem: Problem) -> Hashable:
        """Returns the key by which the consumer looks this problem up, or raises CannotHold."""

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        if choice.solution_index < 1:
            raise CannotHold(f"{self.title} takes no index below 1")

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


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(text.split("\n"), start=1)


def c_fields(line: str) -> list[str]:
    """Splits a line as std::getline does: with no quoting, and no empty field at the end."""
    return line.removesuffix(",").split(",")


def c_integer(text: str, name: str) -> int:
    """Reads an integer as std::stol does, but raises ValueError for a tail that it would lose."""
    if not (match := re.fullmatch(r"\s*([+-]?[0-9]{1,18})(?:\.0*)?\s*", text)):
        raise ValueError(f"{name} is {text[:40]!r}; write a whole number")
    return int(match[1])


def is_transposed(text: str, name: str) -> bool:
    """Reads a transpose flag, and raises ValueError for an unusual one.

    Both libraries take anything but N for transposed, which is seldom what was meant.
    """
    if text not in ("N", "T", "C", "t", "c"):
        raise ValueError(f"{name} is {text[:40]!r}, which is read as transposed; write N or T")
    return text != "N"
