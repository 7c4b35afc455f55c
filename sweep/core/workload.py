"""This module holds a workload: distinct problems, their call counts, and how to time them."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from sweep.core.ids import chosen_fields, digest
from sweep.core.kernel_spaces import Forks, KernelSpace, Recipe
from sweep.core.options import RunOptions, SearchName, Validation
from sweep.core.problem import Problem
from sweep.core.units import MIB

GPU_ROTATING_BYTES = 512 * MIB  # twice the last-level cache of MI300 and MI355


@dataclass(frozen=True)
class Timing:
    """A Timing says how a problem is to be timed, as its file or the options ask."""

    cold: int = 2
    hot: int = 10
    rotating_bytes: int | None = None  # None leaves it to the runtime, which knows its caches
    workspace_bytes: int = 128 * MIB
    flush: bool = False
    least_rotating_bytes: int | None = None  # a floor under the runtime's choice

    def covering(self, other: "Timing") -> "Timing":
        """Returns a timing that satisfies both, for a problem that is listed twice."""
        if other == self:
            return self
        sizes = [size for each in (self, other) for size in each.rotating_sizes]
        largest = max(sizes, default=None)
        one_is_open = None in (self.rotating_bytes, other.rotating_bytes)
        runtime_decides = one_is_open and (largest or 0) < GPU_ROTATING_BYTES
        return Timing(
            cold=max(self.cold, other.cold),
            hot=max(self.hot, other.hot),
            rotating_bytes=None if runtime_decides else largest,
            workspace_bytes=min(self.workspace_bytes, other.workspace_bytes),
            flush=self.flush or other.flush,
            least_rotating_bytes=largest if runtime_decides else None,
        )

    @property
    def rotating_sizes(self) -> list[int]:
        return [s for s in (self.rotating_bytes, self.least_rotating_bytes) if s is not None]


class WarmStart(NamedTuple):
    """A WarmStart names a solution that won before. An unknown field is empty, and matches all."""

    name: str
    provider: str = ""
    arch: str = ""
    build: str | None = None  # of its library; an index holds only within one build
    from_logic: bool = False  # so a library may spell its name with more parameters, or fewer


@dataclass(frozen=True)
class Entry:
    """An Entry is one distinct problem of a workload, with all that the inputs say about it."""

    problem: Problem
    timing: Timing
    calls: int = 1
    spaces: tuple[KernelSpace, ...] = ()  # the kernels to generate for it
    from_rocblas: bool = False  # the application calls it through rocBLAS
    warm_starts: tuple[WarmStart, ...] = ()  # tried first
    other_calls: int = 0  # with `from_rocblas`: the calls that go through another library
    signatures: tuple[str, ...] = ()  # the lines that list it in TunableOp's files, less any result
    from_aiter: bool = False  # aiter logged it, or one of aiter's tables lists it

    @property
    def rocblas_share(self) -> float:
        """Returns the share of the calls that go through rocBLAS. It is never 0 if any does."""
        own_calls = max(self.calls - self.other_calls, 1)
        return own_calls / (own_calls + self.other_calls) if self.from_rocblas else 0.0

    def merged_with(self, other: "Entry") -> "Entry":
        """Returns the entry for a problem that is listed twice."""
        from_rocblas = self.from_rocblas or other.from_rocblas
        other_calls = sum(e.other_calls if e.from_rocblas else e.calls for e in (self, other))
        return Entry(
            self.problem,
            self.timing.covering(other.timing),
            self.calls + other.calls,
            tuple(dict.fromkeys(self.spaces + other.spaces)),
            from_rocblas,
            tuple(dict.fromkeys(self.warm_starts + other.warm_starts)),
            other_calls if from_rocblas else 0,
            signatures=tuple(dict.fromkeys(self.signatures + other.signatures)),
            from_aiter=self.from_aiter or other.from_aiter,
        )


@dataclass(frozen=True)
class Layer:
    """A Layer is one step of a sequence: a GEMM, or a flush of the instruction cache."""

    name: str
    problem: Problem | None  # None flushes the instruction cache
    algo_index: int | None = None


@dataclass(frozen=True)
class LayerSequence:
    """A LayerSequence is a list of layers that are timed together as one pass."""

    name: str
    layers: tuple[Layer, ...]
    timing: Timing
    use_graph: bool = False
    print_kernel_info: bool = False

    @cached_property
    def id(self) -> str:
        layers = [(layer.problem and layer.problem.id, layer.algo_index) for layer in self.layers]
        return digest([layers, chosen_fields(self.timing), self.use_graph])


class Hardware(NamedTuple):
    """Hardware names the GPU that a file was written for."""

    arch: str
    compute_units: int | None
    place: str

    def __str__(self) -> str:
        return f"{self.arch} with {self.compute_units} CUs" if self.compute_units else self.arch


@dataclass(frozen=True)
class ListedSpace:
    """A ListedSpace is a kernel space, with the place and the problems that its file gives."""

    place: str
    space: KernelSpace
    sample_problem: Problem  # its kind of problem, at a size that every tile divides
    problems: tuple[Problem, ...]  # none if no sizes were given
    hardware: Hardware | None = None
    generator: str = ""  # the title of the only Tensile that can build it, if that is known


@dataclass
class FileSettings:
    """FileSettings are what the files say about the run. Command-line options outrank them."""

    search: SearchName | None = None
    validate: Validation | None = None
    hardware: list[Hardware] = field(default_factory=list)
    tensile_csv: bool = False
    winner_columns: bool = False  # in that CSV


class Notes:
    """Notes collects remarks about the inputs, in order of first appearance.

    A log repeats itself, so equal reasons are kept once and counted.
    """

    def __init__(self) -> None:
        self._first_place: dict[str, str] = {}
        self._repeats: dict[str, int] = {}

    def add(self, place: str, reason: str, repeats: int = 1) -> None:
        self._first_place.setdefault(reason, place)
        self._repeats[reason] = self._repeats.get(reason, 0) + repeats

    def extend(self, other: "Notes") -> None:
        for reason, place in other._first_place.items():
            self.add(place, reason, other._repeats[reason])

    def as_dicts(self) -> list[dict[str, str | int]]:
        return [
            {"place": place, "reason": reason, "count": self._repeats[reason]}
            for reason, place in self._first_place.items()
        ]

    def lines(self) -> list[str]:
        return [
            f"{self._first_place[reason]}: {reason}" + (f" ({times:,} times)" if times > 1 else "")
            for reason, times in self._repeats.items()
        ]


@dataclass
class Workload:
    """A Workload is everything read from the inputs: problems, sequences, spaces and notes."""

    entries: dict[Problem, Entry] = field(default_factory=dict)
    sequences: list[LayerSequence] = field(default_factory=list)
    names: dict[str, None] = field(default_factory=dict)  # of size lists and tests, wanted or not
    layer_names: dict[Problem, dict[str, None]] = field(default_factory=dict)  # in a model
    options_used: set[str] = field(default_factory=set)  # options that filled gaps in the files
    # These inputs name no order, yet `--order` cannot turn them. Each place has a description.
    column_major: dict[str, str] = field(default_factory=dict)
    listed: int = 0  # GEMM entries in the files, repeats included
    skipped: Notes = field(default_factory=Notes)
    notes: Notes = field(default_factory=Notes)
    spaces: list[ListedSpace] = field(default_factory=list)
    unsized: list[str] = field(default_factory=list)  # the places of configs that lack sizes
    file_settings: FileSettings = field(default_factory=FileSettings)
    generator: str = ""  # the title of the Tensile that is to build its spaces, if any

    @property
    def fork_combinations(self) -> int | None:
        forks = [each.space for each in self.spaces if isinstance(each.space, Forks)]
        return sum(each.combinations for each in forks) if forks else None

    def add(
        self,
        problem: Problem,
        timing: Timing,
        calls: int = 1,
        listed: int = 1,
        spaces: tuple[KernelSpace, ...] = (),
        from_rocblas: bool = False,
    ) -> None:
        self.add_entry(Entry(problem, timing, calls, spaces, from_rocblas), listed)

    def add_entry(self, entry: Entry, listed: int) -> None:
        self.listed += listed
        known = self.entries.get(entry.problem)
        self.entries[entry.problem] = known.merged_with(entry) if known else entry

    def add_warm_start(
        self,
        problem: Problem,
        solution_name: str,
        provider: str = "",
        arch: str = "",
        build: str | None = None,
    ) -> None:
        """Has an old winner found again by name and tried first. Add its problem before."""
        entry, warm_start = self.entries[problem], WarmStart(solution_name, provider, arch, build)
        if warm_start not in entry.warm_starts:
            self.entries[problem] = replace(entry, warm_starts=(*entry.warm_starts, warm_start))

    def leave_out(self, problems: Collection[Problem], place: str, reason: str) -> None:
        """Drops problems, the sequences that need them, and the spaces that serve no other."""
        if not problems:
            return
        self.skipped.add(place, reason, len(problems))
        for problem in problems:
            del self.entries[problem]
        for sequence in list(self.sequences):
            if any(each.problem and each.problem not in self.entries for each in sequence.layers):
                self.sequences.remove(sequence)
                self.skipped.add(sequence.name, f"a sequence's pass, since {place} drops a layer")
        spaces, idle_hardware = [], set()
        for listed in self.spaces:
            kept = tuple(each for each in listed.problems if each in self.entries)
            if kept or not listed.problems:
                spaces.append(replace(listed, problems=kept))
            else:
                idle_hardware.add(listed.hardware)
                self.skipped.add(listed.place, f"kernels for which {place} leaves no problem")
        self.spaces = spaces
        idle_hardware -= {each.hardware for each in spaces}
        settings = self.file_settings
        settings.hardware = [each for each in settings.hardware if each not in idle_hardware]

    def ask_for_search(self, search: SearchName, place: str) -> None:
        self.file_settings.search = self.file_settings.search or search
        if search != self.file_settings.search:
            self.notes.add(
                place,
                f"this asks for the {search} search, but a run has only one, and an earlier file "
                f"chose {self.file_settings.search}; --search decides",
            )

    def forget_hardware(self) -> None:
        """Has kernels designed for the device that runs them, not the one that a file names."""

        @cache  # so that problems go on sharing one object
        def anywhere(recipe: Recipe) -> Recipe:
            return replace(recipe, compute_units=None, chiplets=None)

        def freed(space: KernelSpace) -> KernelSpace:
            return anywhere(space) if isinstance(space, Recipe) else space

        for problem, entry in self.entries.items():
            if any(isinstance(space, Recipe) for space in entry.spaces):
                spaces = tuple(dict.fromkeys(map(freed, entry.spaces)))
                self.entries[problem] = replace(entry, spaces=spaces)
        self.spaces = [replace(each, space=freed(each.space)) for each in self.spaces]

    def override_timing(self, options: RunOptions) -> None:
        """Lets the options that are named like fields of `Timing` outrank every file."""
        names = options.chosen & {each.name for each in fields(Timing)}
        changes = {name: getattr(options, name) for name in names}
        if "rotating_bytes" in changes:
            changes["least_rotating_bytes"] = None
        changed = partial(replace, **changes)
        for problem, entry in self.entries.items():
            self.entries[problem] = replace(entry, timing=changed(entry.timing))
        self.sequences = [replace(each, timing=changed(each.timing)) for each in self.sequences]
