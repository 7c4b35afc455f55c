"""Carries out the steps that a verdict awaits, on a bench that holds only its solutions."""

from contextlib import closing, suppress
from dataclasses import replace

from sweep.measure.bench import Bench, SolutionFailed
from sweep.measure.lineup import Shortlist
from sweep.measure.station import Station
from sweep.measure.steady import run_steady_final, working_default
from sweep.measure.verification import run_verification
from sweep.measure.withdrawal import without
from sweep.tasks import Retime
from sweep.trials import STEADY_STAGE, VERIFY_STAGE, Failure, Trial, Verdict


def _keys(verdict: Verdict) -> tuple[str, ...]:
    keys = (k for p in verdict.parts for k in (working_default(p), p.winner, *p.finalists, p.dense))
    return tuple(dict.fromkeys(filter(None, keys)))


def _with_defaults_of(bench: Bench, verdict: Verdict) -> Verdict:
    """Another build of a library may choose otherwise, and it is that choice which counts here."""
    overall, *libraries = (
        replace(part, default=bench.lineup.own_default(part.default)) if part.default else part
        for part in verdict.parts
    )
    return replace(overall, libraries=tuple(libraries))


def _run_steps(bench: Bench, verdict: Verdict) -> tuple[list[Trial], Verdict]:
    """Verification follows a final at once, since any pause unsettles a GPU's clock for seconds."""
    trials: list[Trial] = []
    while verdict.pending:
        run = run_steady_final if verdict.pending == "steady" else run_verification
        fresh, verdict = run(bench, verdict)
        trials += fresh
    return trials, verdict


def retime(station: Station, task: Retime) -> tuple[list[Trial], Verdict]:
    """If a solution fails, the verdict comes back without it, and still awaits the same step."""
    entry, verdict = task.entry, task.verdict
    bench = Bench(
        station,
        entry.problem,
        entry.timing,
        spaces=entry.spaces,
        from_rocblas=entry.from_rocblas,
        shortlist=Shortlist(_keys(verdict), required=True),
        validates=verdict.pending != "verify",  # there, every solution has passed twice before
    )
    with closing(bench):
        bench.careful = task.careful
        if verdict.pending == "recheck":
            verdict = _with_defaults_of(bench, verdict)
        keys = _keys(verdict)
        for key in keys:
            if not bench.lineup.offers(key):
                bench.failures[key] = Failure("unsupported", "this library build does not offer it")
        bench.check(bench.working(keys))
        with suppress(SolutionFailed):
            if not bench.failures:
                measured = _run_steps(bench, verdict)
                bench.check(keys)  # catches a result that depends on leftover state
                if not bench.failures:
                    return measured
    stage = STEADY_STAGE if verdict.pending == "steady" else VERIFY_STAGE
    for key, failure in bench.failures.items():
        verdict = without(verdict, key, failure)
    return [bench.failed_trial(key, stage) for key in bench.failures], verdict
