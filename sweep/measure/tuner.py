"""Carries out the driver's tasks on one device."""

import gc
import math
import random
import time
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from sweep.errors import OutOfMemory, Unsupported
from sweep.measure.bench import Bench, SolutionFailed
from sweep.measure.benches import Benches, Workbench
from sweep.measure.bracket import Heat, Pace, Standings, next_step, screening
from sweep.measure.conclusion import after_quick_pass, after_race, sum_up
from sweep.measure.final import judge, run_final
from sweep.measure.lineup import Shortlist
from sweep.measure.passes import PassTimer
from sweep.measure.quick import run_quick_pass
from sweep.measure.retiming import retime
from sweep.measure.station import Station
from sweep.providers.generator import Generator
from sweep.search.stopping import SMALL_SPACE
from sweep.store.tables import read_trials, trial_batch
from sweep.tasks import (
    Advance,
    Fault,
    Probe,
    ProblemTask,
    QuickPass,
    Report,
    Retime,
    RunHeat,
    Survey,
    Task,
    TimePass,
    Weigh,
)
from sweep.trials import QUICK_STAGE, WEIGH_STAGE, Trial, Verdict, solution_key
from sweep.workload.workload import Entry

# A task stops at the first pause after this, which bounds what a crash can lose.
TASK_S = 1.0
_PROBE_LAUNCHES = 32
_GLANCE_US, _MOST_GLANCE_LAUNCHES = 2000, 16


class _Accusation(Exception):
    """A failure that a second device should confirm before it is believed."""

    def __init__(self, bench: Bench, key: str) -> None:
        self.fault = Fault(*bench.failures[key], suspect=key, exact=True)


class Tuner:
    def __init__(self, station: Station, task_s: float = TASK_S) -> None:
        self._station, self._task_s = station, task_s
        self._benches = Benches(station)

    def perform(self, task: Task, worker: str = "") -> Report | Fault:
        """After a Fault, or any exception, the process must not be used again."""
        gc.disable()  # a collection would fall inside a CPU sample, or keep a GPU waiting
        try:
            report = self._perform(task, worker)
        except _Accusation as accusation:
            return accusation.fault
        except SolutionFailed as failed:  # in a probe, after it had passed its final
            return Fault(*failed.failure, suspect=failed.key, exact=True)
        finally:
            gc.enable()
        if self._station.runtime.launch_cost_leaked:
            self._station.runtime.launch_cost_leaked = False
            self._station.notices.append(
                "a launch waited for the device, so some times include the host's launch cost"
            )
        self._station.watch.rest()
        notices, self._station.notices = tuple(self._station.notices), []
        loading_s, self._station.loading_s = self._station.loading_s, 0.0
        return replace(report, notices=notices, loading_s=loading_s)

    def _perform(self, task: Task, worker: str) -> Report:
        if isinstance(task, TimePass):
            self._benches.close()
            return Report(outcome=PassTimer(self._station, task).run())
        for provider in self._station.providers:
            if isinstance(provider, Generator):
                provider.receive(task.builds)
        try:
            if isinstance(task, Weigh):
                return Report(self._batch(task, worker, self._weigh(task.entry)))
            if isinstance(task, Retime):
                self._benches.close()
                measured, verdict = retime(self._station, task)
                return Report(self._batch(task, worker, measured), outcome=verdict)
            work = self._set_up(task)
        except Unsupported as refusal:
            return Report(outcome=Verdict(reason=str(refusal)))
        except OutOfMemory as error:
            return Report(outcome=Verdict(reason=f"does not fit in memory: {error}"))

        started_s, bench, report = time.monotonic(), work.bench, Report()
        trials: list[Trial] = []
        if isinstance(task, Probe):
            self._probe(task, bench)
        elif isinstance(task, RunHeat):
            trials, left = work.runner.run(task.heat, started_s + min(self._task_s, task.limit_s))
            report = Report(pending=replace(task.heat, keys=left) if left else None)
        elif isinstance(task, QuickPass):
            standings = _standings(task)
            trials, verdict = run_quick_pass(work, task, standings)
            _require_sound_default(bench)
            verdict = sum_up(verdict, bench, standings)
            report = Report(outcome=after_quick_pass(verdict, bench, task.guessed_throttling))
        elif isinstance(task, Survey) or (self._needs_search(bench) and not task.searched):
            report = self._survey(bench)
        else:
            report = self._advance(task, work, trials)
        _require_sound_default(bench)
        if report.outcome:
            self._benches.close(task.entry)
        return replace(
            report,
            trials=self._batch(task, worker, trials),
            solutions=0 if isinstance(task, QuickPass) else bench.lineup.size,
            busy_s=time.monotonic() - started_s,
            denied=frozenset(bench.lineup.denied),
        )

    def _batch(self, task: ProblemTask, worker: str, trials: list[Trial]) -> pa.RecordBatch | None:
        model = self._station.runtime.device.model
        return trial_batch(task.entry.problem, model, worker, trials) if trials else None

    def _needs_search(self, bench: Bench) -> bool:
        settings = self._station.settings
        may_stop = settings.search == "auto" and settings.stops_early
        return bench.lineup.needs_search or (may_stop and bench.lineup.size > SMALL_SPACE)

    def _survey(self, bench: Bench) -> Report:
        lineup, settings = bench.lineup, self._station.settings
        urgent = lineup.urgent()
        if settings.search == "auto" and settings.stops_early:
            urgent += tuple(lineup.first_choices())
        space = replace(lineup.space(), urgent=urgent)
        return Report(space=space, pace=_pace(bench), draw=lineup.draw)

    def _set_up(self, task: ProblemTask) -> Workbench:
        shortlist = None
        if isinstance(task, QuickPass):
            old_winners = (solution_key(f.provider, f.name) for f in task.entry.favourites)
            shortlist = Shortlist((*old_winners, *task.leaders))
        work = self._benches.get(task.entry, shortlist)
        if shortlist and work.bench.lineup.old_winners.gone:
            work = self._benches.get(task.entry)  # the full list may have it under another key
        bench, default = work.bench, work.bench.lineup.default
        bench.careful = task.careful
        if default in task.convicted or default not in bench.lineup.listed:
            bench.yardstick = None
        elif default and not bench.yardstick:
            bench.check([default])
            if default in bench.failures:
                raise _Accusation(bench, default)
            bench.yardstick = default
        return work

    def _weigh(self, entry: Entry) -> list[Trial]:
        bench = Bench(
            self._station,
            entry.problem,
            entry.timing,
            weighing=True,
            spaces=entry.spaces,
            from_rocblas=entry.from_rocblas,
        )
        with closing(bench):
            (key,) = bench.lineup.listed
            bench.load([key])
            time_us, launches, _ = _glance(bench, key)
        if key in bench.failures:
            return []  # the race will meet the same fault, and look into it
        index = bench.lineup.index(key)
        return [Trial(key, WEIGH_STAGE, "ok", "", (time_us,), launches, solution_index=index)]

    def _probe(self, task: Probe, bench: Bench) -> None:
        keys = bench.lineup.space().shuffled(random.Random(0))
        untainted = (key for key in keys if key not in task.convicted)
        key = task.suspect or bench.yardstick or next(untainted, None)
        if not key:
            return
        until_s = time.monotonic() + self._task_s
        bench.check([key])
        for _ in range(_PROBE_LAUNCHES):
            bench.warm(key, 1)
            if time.monotonic() > until_s:
                break
        if key in bench.failures:
            raise _Accusation(bench, key)

    def _advance(self, task: Advance, work: Workbench, trials: list[Trial]) -> Report:
        """Append to `trials` until there is a verdict or time is up."""
        bench, settings = work.bench, self._station.settings
        until_s = time.monotonic() + self._task_s
        last_call_s = time.monotonic() + (task.room.last_call_s if task.room else math.inf)
        standings = _standings(task)
        keys, draw = self._field(task, bench, standings), bench.lineup.draw
        while True:
            step = next_step(
                keys, draw, standings, settings, bench.timing, task.room,
                hurry=time.monotonic() > last_call_s, workspace_bytes=bench.lineup.workspace_bytes,
            )  # fmt: skip
            # A long stage goes back to the driver at once, for any idle GPU to share.
            long = isinstance(step, Heat) and len(step.keys) * step.key_s > self._task_s
            if long or (trials and time.monotonic() > until_s):
                return Report(pending=step if isinstance(step, Heat) else None)
            if isinstance(step, Heat):
                fresh, _ = work.runner.run(step, until_s)
            elif not step.entrants:
                return Report(outcome=sum_up(Verdict(), bench, standings))
            else:
                fresh = run_final(bench, step, work.shuffler)
            _require_sound_default(bench)
            trials += fresh
            standings.record(fresh)
            if not isinstance(step, Heat) and all(trial.status == "ok" for trial in fresh):
                verdict = sum_up(judge(step, draw, standings.of("final")), bench, standings)
                return Report(outcome=after_race(verdict, bench, standings))

    def _field(self, task: Advance, bench: Bench, standings: Standings) -> list[str]:
        """Everything that races, in the order of screening."""
        settings, lineup = self._station.settings, bench.lineup
        screened = standings.of(screening(settings, bench.timing).stage)
        rivals = list(screened if task.searched else lineup.listed)
        # Shuffled, since neighbours are alike and clocks drift.
        random.Random(f"{settings.seed} {task.entry.problem.id}").shuffle(rivals)
        first = [bench.yardstick] if bench.yardstick else []
        # A budget may have ended the search before it came to these. --max-trials still holds.
        tried = standings.tried.union(first)
        missed = [key for key in lineup.draw.essential if key not in tried and lineup.offers(key)]
        spare = max(settings.max_trials - len(tried), 0) if settings.max_trials else None
        return list(dict.fromkeys([*first, *missed[:spare], *rivals]))


def _standings(task: Advance | QuickPass) -> Standings:
    """What a quick pass raced is over and done with, but for its screening and its failures."""
    trials = (trial for batch in task.history for trial in read_trials(batch))
    return Standings(t for t in trials if t.stage != QUICK_STAGE or t.status != "ok")


def _glance(bench: Bench, key: str) -> tuple[float, int, float]:
    """A rough time in microseconds, the launches behind it, and their wall seconds each."""
    launches = 1
    for _ in range(2):
        timed, started_s = launches, time.monotonic()
        (time_us,) = bench.time_us([(key, timed)])
        wall_s = time.monotonic() - started_s
        if (launches := min(int(_GLANCE_US / time_us), _MOST_GLANCE_LAUNCHES)) < 2:
            break
    return time_us, timed, wall_s / timed


def _pace(bench: Bench) -> Pace | None:
    if not bench.yardstick:
        return None
    started_s = time.monotonic()
    bench.check([bench.yardstick])
    check_s = time.monotonic() - started_s
    time_us, _, launch_s = _glance(bench, bench.yardstick)
    return Pace(time_us, launch_s, check_s)


def _require_sound_default(bench: Bench) -> None:
    """A library's default rarely fails, so when it does the device is as suspect as it is."""
    if bench.yardstick and bench.yardstick in bench.failures:
        raise _Accusation(bench, bench.yardstick)
