"""This module runs the quick pass, a brief race that gives a problem its first result.

It races the default, the leaders of similar problems, and the libraries' first choices.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from sweep.core.trials import QUICK_STAGE, ProblemResult, Trial, in_turns
from sweep.messages import QuickPass
from sweep.race.durations import USUAL_QUICK_S
from sweep.race.elimination import (
    QUICK_FINAL,
    CostEstimate,
    StageBatch,
    TimeAllowance,
    TrialIndex,
    next_step,
    screening,
)
from sweep.worker.final import decide, judge, run_final
from sweep.worker.runner import ProblemRunner
from sweep.worker.runner_cache import OpenProblem

_MOST_SOLUTIONS = 16
# With this much time, and that of a few finals, a problem will get a search. Its quick pass then
# keeps to the usual time, and leaves the rest to that search.
_SEARCH_S, _FINALS_PER_SEARCH = 1.0, 4


def _to_screen(runner: ProblemRunner, leaders: Sequence[str], trial_index: TrialIndex) -> list[str]:
    """Returns the keys to screen, the most important first, since time may run out."""
    candidates, most = runner.candidates, runner.context.settings.max_trials or _MOST_SOLUTIONS
    others = [key for key in candidates.listed if key not in leaders]
    picks = (list(filter(part.holds, others)) for part in candidates.grouping.parts)
    keys = [
        key
        for key in dict.fromkeys([*candidates.grouping.essential, *in_turns([leaders, *picks])])
        if key in candidates.listed and key not in trial_index.tried
    ]
    # A compilation takes longer than the whole pass, and is worth it only for want of all else.
    keys = [key for key in keys if not candidates.needs_compiling(key)] or keys[:1]
    return keys[: max(min(most, _MOST_SOLUTIONS) - len(trial_index.tried), 0)]


def run_quick_pass(
    work: OpenProblem, task: QuickPass, trial_index: TrialIndex
) -> tuple[list[Trial], ProblemResult]:
    """Returns the trials, which `trial_index` gets too, and the result before `sum_up`."""
    runner = work.runner
    settings, grouping = runner.context.settings, runner.candidates.grouping
    started_s, batch = time.monotonic(), screening(settings, runner.timing)
    keys, trials = tuple(_to_screen(runner, task.leaders, trial_index)), list[Trial]()

    def keep(fresh: list[Trial]) -> None:
        trial_index.record(fresh)
        trials.extend(fresh)

    def screened() -> dict[str, Trial]:
        return {k: t for k, t in trial_index.of(batch.stage).items() if k not in trial_index.failed}

    while keys and (keys[0] in grouping.essential or not screened()):
        fresh, keys = work.stage_timer.run(replace(batch, keys=keys), -math.inf)
        keep(fresh)
    if not screened():
        return trials, ProblemResult()
    times_us = {key: trial.time_us for key, trial in screened().items()}
    defaults_us = [times_us[part.default] for part in grouping.parts if part.default in times_us]
    cost = CostEstimate.guess(fmean(defaults_us or [min(times_us.values())]))
    final_s = cost.stage_s(QUICK_FINAL, count=grouping.most_finalists - 1)
    search_follows = task.seconds > _SEARCH_S + _FINALS_PER_SEARCH * final_s
    until_s = started_s + (USUAL_QUICK_S if search_follows else task.seconds) - final_s
    if time.monotonic() > until_s and (default := screened().get(runner.baseline or "")):
        default = default._replace(validated=bool(runner.validator))
        return trials, decide(ProblemResult(), challenger=None, default=default)
    if not search_follows:
        until_s -= final_s  # its winner is then verified, at the cost of a second final
    least = len(grouping.parts)  # a final is of no use to a library that has no challenger in it
    keep(work.stage_timer.run(replace(batch, keys=keys[:least]), math.inf)[0])
    if time.monotonic() < until_s:
        keep(work.stage_timer.run(replace(batch, keys=keys[least:]), until_s)[0])

    entrants, allowance = list(screened()), TimeAllowance(max(until_s - time.monotonic(), 0), cost)
    while True:
        step = next_step(
            entrants, grouping, trial_index, settings, runner.timing, allowance,
            workspace_bytes=runner.candidates.workspace_bytes,
        )  # fmt: skip
        if isinstance(step, StageBatch):
            keep(work.stage_timer.run(step, math.inf)[0])
            continue
        if not step.entrants:
            return _relabelled(trials, batch), ProblemResult()
        keep(fresh := run_final(runner, step, work.rng, QUICK_FINAL))
        if all(trial.status == "ok" for trial in fresh):
            return _relabelled(trials, batch), judge(step, grouping, trial_index.of(QUICK_STAGE))


def _relabelled(trials: list[Trial], screening: StageBatch) -> list[Trial]:
    """Merges all the stages after screening into one, with each solution's last trial.

    A later search builds on the screening, but must not take the rest for its own race.
    """
    raced = {t.key: t._replace(stage=QUICK_STAGE) for t in trials if t.stage != screening.stage}
    return [*(trial for trial in trials if trial.stage == screening.stage), *raced.values()]
