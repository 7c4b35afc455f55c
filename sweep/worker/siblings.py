"""This module checks, on one problem, the solutions that a deployed file might give it."""

from collections.abc import Sequence
from contextlib import closing, suppress

from sweep.core.trials import SIBLING_STAGE, SIBLING_STEADY_STAGE, Trial, split_key
from sweep.messages import CheckSiblings, SiblingsChecked
from sweep.providers import kind_of
from sweep.race.statistics import speedup
from sweep.worker.candidates import Shortlist
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner, SolutionFailed
from sweep.worker.verification import Trials, in_blocks, in_bursts

# An interval this narrow leaves no room for a loss that matters.
_NARROW = 1.04
# Sustained load has moved one solution against another by up to 14%, so a larger lead will remain.
# Taking a config for a loser can only keep it out of a file, which needs less of a gap.
_FAR_AHEAD, _FAR_BEHIND = 1.25, 0.95


def _is_clear(base: Trial, other: Trial) -> bool:
    gain = speedup(base, other)
    return gain.is_gain or gain.is_loss or gain.high <= _NARROW * gain.low


def _in_blocks_until_clear(runner: ProblemRunner, keys: Sequence[str]) -> Trials:
    """Ends once it is clear how each solution compares with the first, which is the default."""
    for trials in in_blocks(runner, keys, SIBLING_STEADY_STAGE):
        if all(_is_clear(trials[keys[0]], trials[key]) for key in keys[1:]):
            break
    return trials


def _are_far_apart(trials: Trials, keys: Sequence[str]) -> bool:
    gains = (speedup(trials[keys[0]], trials[key]) for key in keys[1:])
    return all(gain.low > _FAR_AHEAD or gain.high < _FAR_BEHIND for gain in gains)


def _compared(runner: ProblemRunner, keys: Sequence[str], throttles: bool) -> Trials:
    # A server's file needs to know only whether a config loses. Other files report these times.
    if not throttles or all(kind_of(split_key(key)[0]).is_servers for key in keys):
        trials = next(in_bursts(runner, keys, is_quick=False, stage=SIBLING_STAGE))
        if not throttles or _are_far_apart(trials, keys):
            return trials
    return _in_blocks_until_clear(runner, keys)


def _timed(runner: ProblemRunner, keys: Sequence[str], throttles: bool) -> list[Trial]:
    """Times those that work. If one fails on the way, the others are timed again without it."""
    while working := runner.working(keys):
        with suppress(SolutionFailed):
            trials = _compared(runner, working, throttles)
            runner.check_thoroughly(working)  # catches a result that depends on leftover state
            return [trials[key]._replace(validated=True) for key in runner.working(working)]
    return []


def check_siblings(context: DeviceContext, task: CheckSiblings) -> SiblingsChecked:
    entry = task.entry
    by_rocblas = [kind_of(split_key(key)[0]).takes_rocblas_calls for key in task.keys]
    runner = ProblemRunner(
        context,
        entry.problem,
        entry.timing,
        rocblas_share=sum(by_rocblas) / len(by_rocblas),  # so that each key's library takes part
        shortlist=Shortlist(task.keys, required=True),
    )
    with closing(runner):
        runner.one_at_a_time = task.one_at_a_time
        defaults = runner.candidates.deployable_defaults()
        keys = [
            key for key in dict.fromkeys([*defaults, *task.keys]) if key not in task.quarantined
        ]
        runner.check(keys)
        trials = _timed(runner, keys, task.throttles)
    trials += [runner.failed_trial(key, SIBLING_STAGE) for key in runner.failures]
    return SiblingsChecked(tuple(trials), defaults)
