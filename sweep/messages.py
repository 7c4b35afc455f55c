"""What the driver asks of a worker, and what comes back. A task lasts a few seconds at most."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.options import Settings
from sweep.core.trials import ProblemResult, SequenceTimes, Status
from sweep.core.workload import Entry, LayerSequence
from sweep.providers.loading import NO_USER_CODE, UserCode
from sweep.race.elimination import CostEstimate, StageBatch, TimeAllowance
from sweep.race.groups import Grouping
from sweep.runtimes.base import Device
from sweep.search.space import Space

MOST_OPEN = 3  # problems that a worker keeps set up at once


@dataclass(frozen=True)
class ProblemTask:
    entry: Entry
    quarantined: frozenset[str] = frozenset()  # solutions that must not be launched again
    one_at_a_time: bool = False  # run solutions one at a time
    # What was compiled for it, and the worker has yet to get.
    codes: Mapping[CompileRequest, CompiledCode] = field(default_factory=dict, kw_only=True)

    @property
    def summary(self) -> str:
        return f"{type(self).__name__} on {self.entry.problem}"


@dataclass(frozen=True)
class TimeDefault(ProblemTask):
    """Time the default alone, to learn how much the problem matters."""


@dataclass(frozen=True)
class ListCandidates(ProblemTask):
    """Say which solutions there are, so that a search can choose among them."""


@dataclass(frozen=True)
class AdvanceRace(ProblemTask):
    """Take a problem's race as far as time allows, often from start to verdict."""

    history: tuple[pa.RecordBatch, ...] = ()
    searched: bool = False  # race only those that have been screened
    allowance: TimeAllowance | None = None


@dataclass(frozen=True)
class QuickPass(ProblemTask):
    """Give a problem a checked answer in about `seconds`, set-up aside."""

    history: tuple[pa.RecordBatch, ...] = ()
    leaders: tuple[str, ...] = ()  # of similar problems
    seconds: float = 0.0
    guessed_throttling: bool | None = None  # stands in for a probe that there is no time for


@dataclass(frozen=True)
class Retime(ProblemTask):
    """Carry out the step that a verdict awaits."""

    result: ProblemResult = field(kw_only=True)


@dataclass(frozen=True)
class TimeBatch(ProblemTask):
    """Time one share of a stage that is too long for a single task."""

    batch: StageBatch = field(kw_only=True)
    limit_s: float = math.inf


@dataclass(frozen=True)
class RetryFault(ProblemTask):
    """Give a suspect its second try. Without one, set the problem up and check any solution."""

    suspect: str | None = None


@dataclass(frozen=True)
class TimeSequence:
    sequence: LayerSequence
    results: Mapping[str, ProblemResult]  # by problem id
    spaces: Mapping[str, tuple[KernelSpace, ...]] = field(default_factory=dict)  # likewise

    @property
    def summary(self) -> str:
        return f"TimeSequence on {self.sequence.name}"


Task = (
    TimeDefault
    | ListCandidates
    | AdvanceRace
    | QuickPass
    | Retime
    | TimeBatch
    | RetryFault
    | TimeSequence
)


@dataclass(frozen=True)
class Setup:
    """How to start a measuring process."""

    runtime: str  # or "auto", for whichever GPU the process finds
    settings: Settings
    user_code: UserCode = NO_USER_CODE
    sharers: int = 1
    has_spaces: bool = False  # some problem's file asks for generated kernels
    optional: frozenset[str] = frozenset()  # the optional providers that the workload calls for


@dataclass(frozen=True)
class Ready:
    """A measuring process has started."""

    device: Device
    builds: Mapping[str, str]  # by provider
    versions: Mapping[str, str]  # of the runtime


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """What every task brings back, unless it costs the worker its process."""

    trials: pa.RecordBatch | None = None
    solutions: int = 0  # how many the problem has
    busy_s: float = 0.0  # spent measuring, set-up aside
    loading_s: float = 0.0  # the part of it that loaded code, which no later problem pays again
    notices: tuple[str, ...] = ()
    denied: frozenset[str] = frozenset()  # the --deny patterns that matched a solution


@dataclass(frozen=True)
class DefaultTimed(TaskResult):
    """The result of TimeDefault. It has no trial if the default failed."""


@dataclass(frozen=True)
class CandidatesListed(TaskResult):
    """The result of ListCandidates, or of an AdvanceRace that finds a search necessary."""

    space: Space
    cost: CostEstimate | None  # of the default
    grouping: Grouping


@dataclass(frozen=True)
class StageTimed(TaskResult):
    """The result of TimeBatch, or of an AdvanceRace that runs out of time."""

    pending: StageBatch | None = None  # what is left of the stage, for any GPU to take


@dataclass(frozen=True)
class ProblemDecided(TaskResult):
    """The result of QuickPass and Retime, and of an AdvanceRace that reaches the end."""

    result: ProblemResult


@dataclass(frozen=True)
class RetryPassed(TaskResult):
    """The result of RetryFault. If the fault recurs, the reply is a Fault instead."""


@dataclass(frozen=True)
class SequenceTimed(TaskResult):
    """The result of TimeSequence."""

    times: SequenceTimes


@dataclass(frozen=True)
class SetUpRefused(TaskResult):
    """The result of any task whose problem has no solution here, or does not fit in memory."""

    reason: str


@dataclass(frozen=True)
class Fault:
    """The task cost its process. `exact` says that nothing but the suspect was running."""

    status: Status
    reason: str
    suspect: str | None = None
    exact: bool = False
    from_outside: bool = False  # someone else killed it, which is no solution's fault
    details: str = field(default="", repr=False, compare=False)  # a traceback, for the debug log


@dataclass(frozen=True)
class Broken:
    """No measuring process can be started on this device."""

    reason: str
    users_mistake: bool = False  # so it would fail on every device alike


Reply = TaskResult | Fault | Broken
