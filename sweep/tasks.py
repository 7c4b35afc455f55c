"""What the driver asks of a worker, and what comes back. A task lasts a few seconds at most."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from sweep.compiler.builds import Build
from sweep.measure.bracket import Heat, Pace, Room
from sweep.measure.draw import Draw
from sweep.runtimes.base import Device
from sweep.search.space import Space
from sweep.settings import Settings
from sweep.trials import PassTimes, Status, Verdict
from sweep.workload.spaces import KernelSpace
from sweep.workload.workload import Entry, LayerSequence


@dataclass(frozen=True)
class ProblemTask:
    entry: Entry
    convicted: frozenset[str] = frozenset()  # solutions that must not be launched again
    careful: bool = False  # run solutions one at a time
    builds: tuple[Build, ...] = field(default=(), kw_only=True)  # that the worker has yet to get


@dataclass(frozen=True)
class Weigh(ProblemTask):
    """Time the default alone, to learn how much the problem matters."""


@dataclass(frozen=True)
class Survey(ProblemTask):
    """Say which solutions there are, so that a search can choose among them."""


@dataclass(frozen=True)
class Advance(ProblemTask):
    """Take a problem's race as far as time allows, often from start to verdict."""

    history: tuple[pa.RecordBatch, ...] = ()
    searched: bool = False  # race only those that have been screened
    room: Room | None = None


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

    verdict: Verdict = field(kw_only=True)


@dataclass(frozen=True)
class RunHeat(ProblemTask):
    """Time one share of a stage that is too long for a single task."""

    heat: Heat = field(kw_only=True)
    limit_s: float = math.inf


@dataclass(frozen=True)
class Probe(ProblemTask):
    """Give a suspect its second try. Without one, set the problem up and check any solution."""

    suspect: str | None = None


@dataclass(frozen=True)
class TimePass:
    sequence: LayerSequence
    verdicts: Mapping[str, Verdict]  # by problem id
    spaces: Mapping[str, tuple[KernelSpace, ...]] = field(default_factory=dict)  # likewise


Task = Weigh | Survey | Advance | QuickPass | Retime | RunHeat | Probe | TimePass


@dataclass(frozen=True)
class Setup:
    """How to start a measuring process."""

    runtime: str  # or "auto", for whichever GPU the process finds
    settings: Settings
    folder: str = ""  # where users' provider modules may lie
    sharers: int = 1
    has_spaces: bool = False  # some problem's file asks for generated kernels
    optional: frozenset[str] = frozenset()  # the optional providers that the workload calls for


@dataclass(frozen=True)
class Ready:
    """A measuring process has started."""

    device: Device
    builds: Mapping[str, str]  # by provider
    versions: Mapping[str, str]  # of the runtime


@dataclass(frozen=True)
class Report:
    trials: pa.RecordBatch | None = None
    pending: Heat | None = None  # what is left of the stage, for any GPU to take
    outcome: Verdict | PassTimes | None = None
    space: Space | None = None  # answers a Survey, or an Advance that needs a search
    pace: Pace | None = None  # the default's, beside the space
    draw: Draw | None = None  # likewise
    solutions: int = 0  # how many the problem has
    busy_s: float = 0.0  # spent measuring, set-up aside
    loading_s: float = 0.0  # the part of it that loaded code, which no later problem pays again
    notices: tuple[str, ...] = ()
    denied: frozenset[str] = frozenset()  # the --deny patterns that matched a solution


@dataclass(frozen=True)
class Fault:
    """The task cost its process. `exact` says that nothing but the suspect was running."""

    status: Status
    reason: str
    suspect: str | None = None
    exact: bool = False
    from_outside: bool = False  # someone else killed it, which is no solution's fault


@dataclass(frozen=True)
class Broken:
    """No measuring process can be started on this device."""

    reason: str
    users_mistake: bool = False  # so it would fail on every device alike


Result = Report | Fault | Broken
