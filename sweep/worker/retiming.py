"""This module carries out the steps that a result awaits, with only its solutions set up."""

from contextlib import closing, suppress
from dataclasses import replace

from sweep.core.trials import STEADY_STAGE, VERIFY_STAGE, Failure, ProblemResult, Trial
from sweep.messages import Retime
from sweep.race.withdrawal import without
from sweep.worker.candidates import Shortlist
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner, SolutionFailed
from sweep.worker.steady import run_steady_final, working_default
from sweep.worker.verification import run_verification

_NOT_OFFERED = Failure("unsupported", "this library build does not offer it")


def _keys(result: ProblemResult) -> tuple[str, ...]:
    keys = (k for p in result.parts for k in (working_default(p), p.winner, *p.finalists, p.dense))
    return tuple(dict.fromkeys(filter(None, keys)))


def _with_defaults_of(runner: ProblemRunner, result: ProblemResult) -> ProblemResult:
    """Puts in the defaults of the library build that is loaded, which may differ from the run's."""
    overall, *libraries = (
        replace(part, default=runner.candidates.own_default(part.default)) if part.default else part
        for part in result.parts
    )
    return replace(overall, libraries=tuple(libraries))


def _run_steps(runner: ProblemRunner, result: ProblemResult) -> tuple[list[Trial], ProblemResult]:
    """Runs the pending steps back to back, since any pause unsettles a GPU's clock for seconds."""
    trials: list[Trial] = []
    while result.pending:
        run = run_steady_final if result.pending == "steady" else run_verification
        fresh, result = run(runner, result)
        trials += fresh
    return trials, result


def retime(context: DeviceContext, task: Retime) -> tuple[list[Trial], ProblemResult]:
    """Returns the new trials and the updated result.

    If a solution fails, the result comes back without it, and still awaits the same step.
    """
    entry, result = task.entry, task.result
    runner = ProblemRunner(
        context,
        entry.problem,
        entry.timing,
        spaces=entry.spaces,
        rocblas_share=entry.rocblas_share,
        shortlist=Shortlist(_keys(result), required=True),
        validates=result.pending != "verify",  # there, every solution has passed twice before
    )
    with closing(runner):
        runner.one_at_a_time = task.one_at_a_time
        if result.pending == "recheck":
            result = _with_defaults_of(runner, result)
        keys = _keys(result)
        for key in keys:
            if not runner.candidates.offers(key):
                runner.failures[key] = _NOT_OFFERED
        runner.check(runner.working(keys))
        with suppress(SolutionFailed):
            if not runner.failures:
                trials, retimed = _run_steps(runner, result)
                runner.check_thoroughly(keys)  # catches a result that depends on leftover state
                if not runner.failures:
                    return trials, retimed
    stage = STEADY_STAGE if result.pending == "steady" else VERIFY_STAGE
    for key, failure in runner.failures.items():
        result = without(result, key, failure)
    return [runner.failed_trial(key, stage) for key in runner.failures], result
