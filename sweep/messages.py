"""This module defines the tasks that the driver gives a worker, and the worker's replies.

A task lasts a few seconds at most.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.options import Settings
from sweep.core.trials import ProblemResult, SequenceTimes, Status, Trial
from sweep.core.workload import Entry, LayerSequence
from sweep.providers.loading import NO_USER_CODE, UserCode
from sweep.race.elimination import CostEstimate, StageBatch, TimeAllowance
from sweep.race.groups import Grouping
from sweep.runtimes.base import Device
from sweep.search.space import Space
from sweep.tensile.build import Build
from sweep.tensile.checkout import Checkout

MOST_OPEN = 3  # problems that a worker keeps set up at once


@dataclass(frozen=True)
class ProblemTask:
    """A ProblemTask is the base of every task that works on one problem."""

    entry: Entry
    quarantined: frozenset[str] = frozenset()  # solutions that must not be launched again
    one_at_a_time: bool = False  # launch solutions singly, so that a fault has one suspect
    # Code that was compiled for this problem, and that the worker does not have yet.
    codes: Mapping[CompileRequest, CompiledCode] = field(default_factory=dict, kw_only=True)
    builds: tuple[Build, ...] = field(default=(), kw_only=True)  # likewise, of Tensile's forks

    @property
    def summary(self) -> str:
        return f"{type(self).__name__} on {self.entry.problem}"


@dataclass(frozen=True)
class TimeDefault(ProblemTask):
    """TimeDefault asks for the default's time alone, to learn how much the problem matters."""


@dataclass(frozen=True)
class ListCandidates(ProblemTask):
    """ListCandidates asks which solutions there are, so that a search can choose among them."""


@dataclass(frozen=True)
class AdvanceRace(ProblemTask):
    """AdvanceRace takes a problem's race as far as time allows, often from start to result."""

    history: tuple[pa.RecordBatch, ...] = ()
    searched: bool = False  # race only those that have been screened
    allowance: TimeAllowance | None = None
    is_light: bool = False  # too small a part of the workload for a final under sustained load


@dataclass(frozen=True)
class QuickPass(ProblemTask):
    """A QuickPass gives a problem a checked result in about `seconds`, not counting set-up."""

    history: tuple[pa.RecordBatch, ...] = ()
    leaders: tuple[str, ...] = ()  # the best solutions of similar problems
    seconds: float = 0.0
    guessed_throttling: bool | None = None  # used when there is no time to measure throttling


@dataclass(frozen=True)
class Retime(ProblemTask):
    """Retime carries out the pending step of a result, such as its verification."""

    result: ProblemResult = field(kw_only=True)


@dataclass(frozen=True)
class CheckSiblings(ProblemTask):
    """CheckSiblings asks to validate and time other problems' winners, against the defaults."""

    keys: tuple[str, ...] = ()
    throttles: bool = False


@dataclass(frozen=True)
class TimeBatch(ProblemTask):
    """TimeBatch times one batch of a stage that is too long for a single task."""

    batch: StageBatch = field(kw_only=True)
    limit_s: float = math.inf


@dataclass(frozen=True)
class RetryFault(ProblemTask):
    """RetryFault gives a second try to the solution that is suspected of a fault.

    Without a suspect, it sets the problem up and checks any one solution.
    """

    suspect: str | None = None


@dataclass(frozen=True)
class TimeSequence:
    """TimeSequence times a sequence of layers, with the file's solutions and with the winners."""

    sequence: LayerSequence
    results: Mapping[str, ProblemResult]  # by problem id
    spaces: Mapping[str, tuple[KernelSpace, ...]] = field(default_factory=dict)  # likewise
    builds: tuple[Build, ...] = ()

    @property
    def summary(self) -> str:
        return f"TimeSequence on {self.sequence.name}"


Task = (
    TimeDefault
    | ListCandidates
    | AdvanceRace
    | QuickPass
    | Retime
    | CheckSiblings
    | TimeBatch
    | RetryFault
    | TimeSequence
)


@dataclass(frozen=True)
class Setup:
    """A Setup says how to start a measuring process."""

    runtime: str  # or "auto", for whichever GPU the process finds
    settings: Settings
    user_code: UserCode = NO_USER_CODE
    sharers: int = 1  # workers that share the device's memory
    has_spaces: bool = False  # some problem's file asks for generated kernels
    optional: frozenset[str] = frozenset()  # the optional providers that the workload calls for
    checkout: Checkout | None = None


@dataclass(frozen=True)
class Ready:
    """Ready reports that a measuring process has started, and on what."""

    device: Device
    builds: Mapping[str, str]  # by provider
    versions: Mapping[str, str]  # of the runtime
    libraries: tuple[str, ...] = field(
        default=(), compare=False
    )  # the vendors' files that it loaded


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """A TaskResult is what every task returns, unless the worker's process is lost."""

    trials: pa.RecordBatch | None = None
    solutions: int = 0  # how many the problem has
    busy_s: float = 0.0  # spent measuring, set-up aside
    loading_s: float = 0.0  # the part of it that loaded code, which no later problem pays again
    notices: tuple[str, ...] = ()
    denied: frozenset[str] = frozenset()  # the --deny patterns that matched a solution
    ends_process: bool = False  # the worker goes on in a new one


@dataclass(frozen=True)
class DefaultTimed(TaskResult):
    """DefaultTimed answers TimeDefault. It has no trial if the default failed."""


@dataclass(frozen=True)
class CandidatesListed(TaskResult):
    """CandidatesListed answers ListCandidates, or an AdvanceRace that finds a search necessary."""

    space: Space
    spaces: Mapping[str, Space]  # its part of each provider
    urgent: tuple[str, ...]  # tried before any other, whatever the strategy
    cost: CostEstimate | None  # of the default
    grouping: Grouping


@dataclass(frozen=True)
class StageTimed(TaskResult):
    """StageTimed answers TimeBatch, or an AdvanceRace that runs out of time."""

    pending: StageBatch | None = None  # what is left of the stage, for any GPU to take


@dataclass(frozen=True)
class ProblemDecided(TaskResult):
    """ProblemDecided answers QuickPass, Retime, or an AdvanceRace that reaches the end."""

    result: ProblemResult


@dataclass(frozen=True)
class SiblingsChecked(TaskResult):
    """SiblingsChecked answers CheckSiblings. It has a trial of each key and default that ran."""

    checked: tuple[Trial, ...]
    defaults: tuple[str, ...]


@dataclass(frozen=True)
class RetryPassed(TaskResult):
    """RetryPassed answers RetryFault. If the fault recurs, the reply is a Fault instead."""


@dataclass(frozen=True)
class SequenceTimed(TaskResult):
    """SequenceTimed answers TimeSequence."""

    times: SequenceTimes


@dataclass(frozen=True)
class SetUpRefused(TaskResult):
    """SetUpRefused answers any task whose problem has no solution here, or exceeds the memory."""

    reason: str


@dataclass(frozen=True)
class Fault:
    """A Fault reports that the measuring process was lost during a task."""

    status: Status
    reason: str
    suspect: str | None = None
    exact: bool = False  # nothing but the suspect was running
    from_outside: bool = False  # something else killed the process, which is no solution's fault
    details: str = field(default="", repr=False, compare=False)  # a traceback, for the debug log
    suspect_index: int | None = None
    loading: str = ""  # the message for the user, if it was loading a library that Tensile built

    def as_trial(self, stage: str) -> Trial:
        assert self.suspect
        return Trial(
            self.suspect, stage, self.status, self.reason, solution_index=self.suspect_index
        )


@dataclass(frozen=True)
class Broken:
    """Broken reports that no measuring process can be started on this device."""

    reason: str
    users_mistake: bool = False  # so it would fail on every device alike


Reply = TaskResult | Fault | Broken
