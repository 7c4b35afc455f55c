"""This module defines what is measured: trials, and the results of problems and sequences."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from itertools import chain, zip_longest
from statistics import fmean, median_low
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

Status = Literal["ok", "unsupported", "wrong", "compile_failed", "crashed", "timed_out"]

# Two stages outside the race: the default timed alone, and a fault's second try.
WEIGH_STAGE, CONFIRM_STAGE = "weigh", "confirm"
# The race of a quick pass, after its screening.
QUICK_STAGE = "quick"
# The final under sustained load, and the verification pass in bursts and under sustained load.
STEADY_STAGE, VERIFY_STAGE, VERIFY_STEADY_STAGE = "steady", "verify", "verify_steady"
# The check of other problems' winners on a problem that shares their key in a deployed file.
SIBLING_STAGE, SIBLING_STEADY_STAGE = "sibling", "sibling_steady"
# Each sample of these stages is a block.
BLOCK_STAGES = (STEADY_STAGE, VERIFY_STEADY_STAGE, SIBLING_STEADY_STAGE)
# The statuses that would harm an application, each with its verb.
FAULT_VERBS = {"wrong": "gives a wrong result", "crashed": "crashes", "timed_out": "hangs"}
FAULTS = tuple(FAULT_VERBS)

# What a result still awaits: a final under sustained load, the run's verification pass, or the
# pass of `sweep verify`, which checks outputs and decides nothing.
Pending = Literal["", "steady", "verify", "recheck"]

# Clocks swing by less than this, so a sample that is slower still was interrupted.
DISTURBED = 1.5
_ENOUGH_FOR_A_MEDIAN = 12  # of fewer samples, half may well have been interrupted
_STORED_QUARANTINED = "convicted"  # that field's name in format version 1
_FAILED_DEFAULT = re.compile(r"the default failed \((\w+):")  # version 0.1 stored it in words alone


def solution_key(provider: str, name: str) -> str:
    return f"{provider}:{name}"


def split_key(key: str) -> tuple[str, str]:
    provider, _, name = key.partition(":")
    return provider, name


def in_turns(rankings: Iterable[Iterable[str]]) -> Iterator[str]:
    """Yields the first key of each ranking, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*rankings)))


def undisturbed(samples: Sequence[float]) -> list[float]:
    limit = DISTURBED * min(samples)
    return [sample for sample in samples if sample <= limit]


def is_denied(key: str, index: int | None, patterns: Sequence[str]) -> bool:
    """Says whether a pattern matches: a name, glob or index, with or without `provider:`."""
    provider, name = split_key(key)
    names = [name] if index is None else [name, str(index)]
    names += [solution_key(provider, name) for name in names]
    return any(
        name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns
    )


class Failure(NamedTuple):
    """A Failure gives the status and the reason of a solution that did not work."""

    status: Status
    reason: str


class Trial(NamedTuple):
    """A Trial records one solution in one stage. Each sample is a mean of `launches` launches."""

    key: str
    stage: str
    status: Status = "ok"
    reason: str = ""
    samples_us: tuple[float, ...] = ()
    launches: int = 0
    baseline_us: float | None = None  # the default's time on the same device at the same moment
    validated: bool = False
    solution_index: int | None = None
    # For blocks: the device's readings at the end of each, where it gives them.
    clocks_mhz: tuple[float | None, ...] = ()
    powers_w: tuple[float | None, ...] = ()
    workspace_bytes: int | None = None  # that it needs; known in the stages that decide

    @property
    def time_us(self) -> float:
        if len(self.samples_us) == 1:
            return self.samples_us[0]
        if self.stage in BLOCK_STAGES:
            return fmean(self.samples_us)
        # Disturbances only ever add time, so of two middle samples the lower one counts.
        is_few = len(self.samples_us) < _ENOUGH_FOR_A_MEDIAN
        return median_low(undisturbed(self.samples_us) if is_few else self.samples_us)

    @property
    def relative_time(self) -> float:
        """Returns the time divided by the baseline or, without a baseline, the time itself."""
        return self.time_us / (self.baseline_us or 1)


def _trial_from_dict(stored: Mapping[str, Any]) -> Trial:
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    return Trial(**values)


class OldWinners(NamedTuple):
    """OldWinners counts what became of the earlier run's winners that were looked for."""

    found: int = 0
    gone: int = 0
    nameless: int = 0  # known only by an index from another library build


@dataclass(frozen=True)
class ProblemResult:
    """A ProblemResult says how a problem ended on one device model.

    Without a winner, `reason` says why.
    """

    winner: str | None = None
    winner_index: int | None = None
    time_us: float | None = None
    default: str | None = None
    default_index: int | None = None
    default_time_us: float | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    # For a sparse problem: the best dense solution, from the same final, and the gain over it.
    dense: str | None = None
    dense_index: int | None = None
    dense_time_us: float | None = None
    speedup_over_dense: float | None = None
    speedup_over_dense_low: float | None = None
    speedup_over_dense_high: float | None = None
    validated: bool = False
    solutions: int = 0
    tried: int = 0
    search: str = "exhaustive"
    left_out: bool = False  # by --budget or --top, and so no failure
    quarantined: tuple[str, ...] = ()  # solutions that took their process down
    reason: str = ""
    # Where several providers raced: each vendor library's best, against its own default.
    libraries: tuple["ProblemResult", ...] = ()
    old_winners: OldWinners = OldWinners()  # noqa: RUF009 (it is immutable)
    load: Literal["burst", "steady"] = "burst"  # under which the times above were taken
    tied_with: tuple[str, ...] = ()
    # Whether the gain is that of the verification pass. None where the run has no such pass.
    verified: bool | None = None
    withdrawn: str | None = None  # a winner that did not hold in that pass
    clock_mhz: float | None = None
    power_w: float | None = None
    default_clock_mhz: float | None = None
    default_power_w: float | None = None
    pending: Pending = ""
    throttles: bool = False  # if so, the pending step is timed in blocks
    finalists: tuple[str, ...] = ()  # the candidates that the pending step is to time
    likely_speedup: float = 1.0  # of the first finalist; it orders the pending steps
    workspace_bytes: int | None = None  # that the winner needs, where that is known
    default_failure: Status | None = None
    # The solutions that its siblings might be given, and the libraries' defaults, timed together.
    sibling_trials: tuple[Trial, ...] = ()
    sibling_defaults: tuple[str, ...] = ()
    # For each provider that was named or that failed, and offered nothing: "provider: reason".
    refusals: tuple[str, ...] = ()

    @property
    def is_quick(self) -> bool:
        """Returns whether the result is from a quick pass, which a search may yet improve on."""
        return self.search == QUICK_STAGE

    @property
    def parts(self) -> tuple["ProblemResult", ...]:
        return self, *self.libraries

    def as_dict(self) -> dict[str, Any]:
        """Returns the form that the journal stores."""
        stored = dict(vars(self)) | {"libraries": [each.as_dict() for each in self.libraries]}
        stored["sibling_trials"] = [trial._asdict() for trial in self.sibling_trials]
        stored[_STORED_QUARANTINED] = stored.pop("quarantined")
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "ProblemResult":
        """Reads the stored form of any release. A field that it lacks takes its default."""
        values = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        values["quarantined"] = tuple(stored.get(_STORED_QUARANTINED, ()))
        for name in ("tied_with", "finalists", "sibling_defaults", "refusals"):
            values[name] = tuple(stored.get(name, ()))
        values["reason"] = stored.get("reason", "").replace("\0", "")  # version 0.1 let them in
        values["libraries"] = tuple(map(cls.from_dict, stored.get("libraries", ())))
        values["old_winners"] = OldWinners(*stored.get("old_winners", ()))
        values["sibling_trials"] = tuple(
            _trial_from_dict(trial) for trial in stored.get("sibling_trials", ())
        )
        if "default_failure" not in stored and (
            said := _FAILED_DEFAULT.search(stored.get("reason", ""))
        ):
            values["default_failure"] = said[1]
        return cls(**values)


@dataclass(frozen=True)
class LayerTimes:
    """LayerTimes holds a layer's time alone, with the file's solution and with the winner."""

    name: str
    problem_id: str | None  # None for a flush
    solution: str | None = None
    time_us: float | None = None
    tuned_solution: str | None = None
    tuned_time_us: float | None = None
    reason: str = ""


@dataclass(frozen=True)
class SequenceTimes:
    """SequenceTimes holds the times of a whole sequence. Without times, `reason` says why."""

    layers: tuple[LayerTimes, ...] = ()
    time_us: float | None = None
    tuned_time_us: float | None = None
    method: str = ""
    left_out: bool = False
    reason: str = ""


Outcome = ProblemResult | SequenceTimes


class ResumeState(NamedTuple):
    """A ResumeState is what earlier commands stored for one device model.

    Its mappings are keyed by problem or sequence id.
    """

    outcomes: Mapping[str, Outcome] = {}
    histories: Mapping[str, Sequence["pa.RecordBatch"]] = {}  # their trials
    reused: frozenset[str] = frozenset()  # just copied from another run, and not to be launched
