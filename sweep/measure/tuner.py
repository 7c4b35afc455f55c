"""Carries out the driver's tasks on one device."""

import gc
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sweep.errors import OutOfMemory, Unsupported
from sweep.measure.bench import Bench
from sweep.measure.bracket import Final, Heat, Standings, next_step
from sweep.measure.final import judge, run_final
from sweep.measure.heats import HeatRunner
from sweep.measure.passes import PassTimer
from sweep.measure.station import Station
from sweep.store.tables import read_trials, trial_batch
from sweep.tasks import Advance, Fault, Probe, ProblemTask, Report, RunHeat, Task, TimePass
from sweep.trials import Trial, Verdict, split_key
from sweep.workload.workload import Entry

# A task stops at the first pause after this, which bounds what a crash can lose.
TASK_S = 1.0
_PROBE_LAUNCHES = 32


class _Accusation(Exception):
    """A failure that a second device should confirm before it is believed."""

    def __init__(self, bench: Bench, key: str) -> None:
        self.fault = Fault(*bench.failures[key], suspect=key, exact=True)


class Tuner:
    """Keeps the last problem set up, since the next task usually concerns it too."""

    def __init__(self, station: Station, task_s: float = TASK_S) -> None:
        self._station, self._task_s = station, task_s
        self._open: tuple[Entry, Bench, HeatRunner] | None = None
        self._shuffler = random.Random()

    def perform(self, task: Task, worker: str = "") -> Report | Fault:
        """After a Fault, or any exception, the process must not be used again."""
        gc.disable()  # a collection would fall inside a CPU sample, or keep a GPU waiting
        try:
            report = self._perform(task, worker)
        except _Accusation as accusation:
            return accusation.fault
        finally:
            gc.enable()
        if self._station.runtime.launch_cost_leaked:
            self._station.runtime.launch_cost_leaked = False
            self._station.notices.append(
                "a launch waited for the device, so some times include the host's launch cost"
            )
        self._station.watch.rest()
        notices, self._station.notices = tuple(self._station.notices), []
        return replace(report, notices=notices)

    def _perform(self, task: Task, worker: str) -> Report:
        if isinstance(task, TimePass):
            self.close()
            return Report(outcome=PassTimer(self._station, task.sequence, task.verdicts).run())
        try:
            bench, runner = self._set_up(task)
        except Unsupported as refusal:
            return Report(outcome=Verdict(reason=str(refusal)))
        except OutOfMemory as error:
            return Report(outcome=Verdict(reason=f"does not fit in memory: {error}"))

        started_s = time.monotonic()
        trials: list[Trial] = []
        pending, verdict = None, None
        if isinstance(task, Advance):
            pending, verdict = self._advance(task, bench, runner, trials)
        elif isinstance(task, RunHeat):
            trials, left = runner.run(task.heat, started_s + self._task_s)
            pending = replace(task.heat, keys=left) if left else None
        else:
            self._probe(task, bench)
        _require_sound_default(bench)
        model = self._station.runtime.device.model
        report = Report(
            trial_batch(task.entry.problem, model, worker, trials) if trials else None,
            pending,
            verdict,
            len(bench.lineup.solutions),
            time.monotonic() - started_s,
            denied=frozenset(bench.lineup.denied),
        )
        if verdict:
            self.close()
        return report

    def close(self) -> None:
        if self._open:
            bench, self._open = self._open[1], None
            bench.close()

    def _set_up(self, task: ProblemTask) -> tuple[Bench, HeatRunner]:
        entry = task.entry
        if not self._open or self._open[0] != entry:
            self.close()
            bench = Bench(self._station, entry.problem, entry.timing)
            self._shuffler = random.Random(f"{self._station.settings.seed} {entry.problem.id}")
            self._open = entry, bench, HeatRunner(bench, self._shuffler)
        _, bench, runner = self._open
        bench.careful = task.careful
        default = bench.lineup.default
        if default in task.convicted or default not in bench.lineup.solutions:
            bench.yardstick = None
        elif default and not bench.yardstick:
            bench.check([default])
            if default in bench.failures:
                raise _Accusation(bench, default)
            bench.yardstick = default
        return bench, runner

    def _probe(self, task: Probe, bench: Bench) -> None:
        untainted = (key for key in bench.lineup.solutions if key not in task.convicted)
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

    def _advance(
        self, task: Advance, bench: Bench, runner: HeatRunner, trials: list[Trial]
    ) -> tuple[Heat | None, Verdict | None]:
        """Append to `trials` until there is a verdict or time is up."""
        settings, until_s = self._station.settings, time.monotonic() + self._task_s
        standings = Standings(trial for batch in task.history for trial in read_trials(batch))
        keys = self._screening_order(task.entry, bench)
        while True:
            step = next_step(keys, bench.yardstick, standings, settings, bench.timing)
            if trials and time.monotonic() > until_s:
                return (step if isinstance(step, Heat) else None), None
            if isinstance(step, Heat):
                fresh, _ = runner.run(step, until_s)
            elif step == Final(None, None):
                return None, self._sum_up(Verdict(), bench, standings)
            else:
                fresh = run_final(bench, step, self._shuffler)
            _require_sound_default(bench)
            trials += fresh
            standings.record(fresh)
            if isinstance(step, Final) and all(trial.status == "ok" for trial in fresh):
                challenger, default = (t and standings.of("final")[t.key] for t in step)
                return None, self._sum_up(judge(challenger, default), bench, standings)

    def _screening_order(self, entry: Entry, bench: Bench) -> list[str]:
        """The default first. Shuffled, since neighbours are alike and clocks drift."""
        keys = [key for key in bench.lineup.solutions if key != bench.yardstick]
        random.Random(f"{self._station.settings.seed} {entry.problem.id}").shuffle(keys)
        return [bench.yardstick, *keys] if bench.yardstick else keys

    def _sum_up(self, verdict: Verdict, bench: Bench, standings: Standings) -> Verdict:
        lineup, reason = bench.lineup, ""
        if not verdict.winner:
            reason = _why_all_failed(list(standings.failed.values()))
        elif lineup.default and not verdict.default:
            failure = standings.failed.get(lineup.default)
            fate = f"failed ({failure.status}: {failure.reason})" if failure else "is denied"
            reason = f"no gain can be given, because the default {fate}"
        return replace(
            verdict,
            default=lineup.default,
            default_index=lineup.index(lineup.default or ""),
            solutions=len(lineup.solutions),
            tried=len(standings.tried),
            reason=reason,
        )


def _require_sound_default(bench: Bench) -> None:
    """A library's default rarely fails, so when it does the device is as suspect as it is."""
    if bench.yardstick and bench.yardstick in bench.failures:
        raise _Accusation(bench, bench.yardstick)


def _why_all_failed(failures: Sequence[Trial]) -> str:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(t.status for t in failures).items())
    example = failures[0]
    return f"every solution failed ({counts}); {split_key(example.key)[1]}: {example.reason}"
