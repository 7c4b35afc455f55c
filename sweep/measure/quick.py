"""The quick pass: a brief race of the default, the neighbours' leaders and the library's picks."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import fmean

from sweep.measure.bench import Bench
from sweep.measure.benches import Workbench
from sweep.measure.bracket import QUICK_FINAL, Heat, Pace, Room, Standings, next_step, screening
from sweep.measure.final import decide, judge, run_final
from sweep.tasks import QuickPass
from sweep.trials import QUICK_STAGE, Trial, Verdict

_MOST_SOLUTIONS = 16
USUAL_QUICK_S = 0.25
# With this much time, and that of a few finals, a problem will get a search. Its quick pass then
# keeps to the usual time, and leaves the rest to that search.
_SEARCH_S, _FINALS_PER_SEARCH = 1.0, 4


def _field(bench: Bench, leaders: Sequence[str], standings: Standings) -> list[str]:
    """What is to be screened, in the order in which time allows."""
    lineup, most = bench.lineup, bench.station.settings.max_trials or _MOST_SOLUTIONS
    others = [key for key in lineup.listed if key not in leaders]
    picks = (list(filter(part.holds, others)) for part in lineup.draw.parts)
    in_turns = chain.from_iterable(zip_longest(leaders, *picks))
    keys = [
        key
        for key in dict.fromkeys([*lineup.draw.essential, *in_turns])
        if key and key in lineup.listed and key not in standings.tried
    ]
    # A compilation takes longer than the whole pass, and is worth it only for want of all else.
    keys = [key for key in keys if not lineup.needs_compiling(key)] or keys[:1]
    return keys[: max(min(most, _MOST_SOLUTIONS) - len(standings.tried), 0)]


def run_quick_pass(
    work: Workbench, task: QuickPass, standings: Standings
) -> tuple[list[Trial], Verdict]:
    """The trials, which `standings` gets too, and the verdict before it is summed up."""
    bench, settings, draw = work.bench, work.bench.station.settings, work.bench.lineup.draw
    started_s, heat = time.monotonic(), screening(settings, bench.timing)
    keys, trials = tuple(_field(bench, task.leaders, standings)), list[Trial]()

    def keep(fresh: list[Trial]) -> None:
        standings.record(fresh)
        trials.extend(fresh)

    def screened() -> dict[str, Trial]:
        return {k: t for k, t in standings.of(heat.stage).items() if k not in standings.failed}

    while keys and (keys[0] in draw.essential or not screened()):
        fresh, keys = work.runner.run(replace(heat, keys=keys), -math.inf)
        keep(fresh)
    if not screened():
        return trials, Verdict()
    times_us = {key: trial.time_us for key, trial in screened().items()}
    defaults_us = [times_us[part.default] for part in draw.parts if part.default in times_us]
    pace = Pace.guess(fmean(defaults_us or [min(times_us.values())]))
    final_s = pace.stage_s(QUICK_FINAL, rivals=draw.most_finalists - 1)
    search_follows = task.seconds > _SEARCH_S + _FINALS_PER_SEARCH * final_s
    until_s = started_s + (USUAL_QUICK_S if search_follows else task.seconds) - final_s
    if time.monotonic() > until_s and (default := screened().get(bench.yardstick or "")):
        return trials, decide(Verdict(), None, default._replace(validated=bool(bench.validator)))
    if not search_follows:
        until_s -= final_s  # its winner is then verified, at the cost of a second final
    least = len(draw.parts)  # a final is of no use to a library that has no rival in it
    keep(work.runner.run(replace(heat, keys=keys[:least]), math.inf)[0])
    if time.monotonic() < until_s:
        keep(work.runner.run(replace(heat, keys=keys[least:]), until_s)[0])

    entrants, room = list(screened()), Room(max(until_s - time.monotonic(), 0), pace)
    while True:
        step = next_step(
            entrants, draw, standings, settings, bench.timing, room,
            workspace_bytes=bench.lineup.workspace_bytes,
        )  # fmt: skip
        if isinstance(step, Heat):
            keep(work.runner.run(step, math.inf)[0])
            continue
        if not step.entrants:
            return _relabelled(trials, heat), Verdict()
        keep(fresh := run_final(bench, step, work.shuffler, QUICK_FINAL))
        if all(trial.status == "ok" for trial in fresh):
            return _relabelled(trials, heat), judge(step, draw, standings.of(QUICK_STAGE))


def _relabelled(trials: list[Trial], screening: Heat) -> list[Trial]:
    """A later search builds on the screening, but must not take the rest for its own race.

    So the rest become one stage, with each solution's last trial.
    """
    raced = {t.key: t._replace(stage=QUICK_STAGE) for t in trials if t.stage != screening.stage}
    return [*(trial for trial in trials if trial.stage == screening.stage), *raced.values()]
