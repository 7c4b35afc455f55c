"""This module checks, on one problem, the solutions that a deployed file might give it."""

from collections.abc import Sequence
from contextlib import closing, suppress

from sweep.core.trials import SIBLING_STAGE, SIBLING_STEADY_STAGE, Trial, split_key
from sweep.messages import CheckSiblings, SiblingsChecked
from sweep.providers import kind_of
from sweep.worker.candidates import Shortlist
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner, SolutionFailed
from sweep.worker.verification import in_blocks, in_bursts


def _timed(runner: ProblemRunner, keys: Sequence[str], throttles: bool) -> list[Trial]:
    """Times those that work. If one fails on the way, the others are timed again without it."""
    while working := runner.working(keys):
        with suppress(SolutionFailed):
            if throttles:
                *_, trials = in_blocks(runner, working, SIBLING_STEADY_STAGE)
            else:
                trials = next(in_bursts(runner, working, is_quick=False, stage=SIBLING_STAGE))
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
