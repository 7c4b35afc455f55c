"""This module completes the result of a race in bursts with its reasons, ties and next step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sweep.core.trials import ProblemResult, Trial, split_key
from sweep.race.elimination import FINAL, QUICK_FINAL, TrialIndex, racing_stages, screening
from sweep.race.finalists import choose_finalists
from sweep.race.groups import Group
from sweep.race.statistics import speedup
from sweep.race.ties import tied_with
from sweep.race.withdrawal import with_default
from sweep.worker.runner import ProblemRunner
from sweep.worker.throttling import probe, recall

# Each costs a block. A user who asks for `steady` or `exhaustive` has chosen to wait for more.
_FINALISTS, _THOROUGH_FINALISTS, _LIBRARY_FINALISTS = 7, 16, 2
_ASSUMED_SLOWDOWN = 1.6  # under `--load steady`, which probes nothing
_STAGES_THAT_TIE = 2  # earlier ones are too brief to tell anything apart


def _why_all_failed(failures: Sequence[Trial]) -> str:
    if not failures:
        return "every solution is denied"
    counts = ", ".join(f"{n} {status}" for status, n in Counter(t.status for t in failures).items())
    example = failures[0]
    return f"every solution failed ({counts}); {split_key(example.key)[1]}: {example.reason}"


def _explained(
    result: ProblemResult, group: Group, runner: ProblemRunner, trial_index: TrialIndex
) -> ProblemResult:
    """Adds the group's default, and the reason why the result has no winner or no gain."""
    default, reason = group.default, ""
    if not result.winner:
        reason = _why_all_failed([t for t in trial_index.failed.values() if group.holds(t.key)])
    elif default and not result.default:
        outcome = "was not tried" if runner.candidates.offers(default) else "is denied"
        if failure := trial_index.failed.get(default):
            outcome = f"failed ({failure.status}: {failure.reason})"
        reason = f"no gain can be given, because the default {outcome}"
    index = runner.candidates.index(default or "")
    status = failed.status if (failed := trial_index.failed.get(default or "")) else None
    return replace(
        result, default=default, default_index=index, default_failure=status, reason=reason
    )


def _ties(
    result: ProblemResult, group: Group, runner: ProblemRunner, trial_index: TrialIndex
) -> list[str]:
    if not (winner := result.winner):
        return []
    stages = [trial_index.of(stage.name) for stage in racing_stages(runner.context.settings)]
    final = trial_index.of(FINAL.name) or trial_index.of(QUICK_FINAL.name)
    tied = set(tied_with(winner, stages[-_STAGES_THAT_TIE:])) - final.keys()
    tied |= {key for key in final if not speedup(final[winner], final[key]).is_loss}
    if winner != group.default:
        tied.discard(group.default or "")  # the final has shown it to be slower
    return sorted(key for key in tied - {winner, *trial_index.failed} if group.holds(key))


def sum_up(result: ProblemResult, runner: ProblemRunner, trial_index: TrialIndex) -> ProblemResult:
    """Adds the reasons, ties and counts of solutions to a result and to each library's part."""
    candidates, tried = runner.candidates, trial_index.tried

    def completed(part: ProblemResult, group: Group) -> ProblemResult:
        part = _explained(part, group, runner, trial_index)
        return replace(part, tied_with=tuple(_ties(part, group, runner, trial_index)))

    libraries = tuple(
        replace(
            completed(own, group),
            solutions=sum(map(group.holds, candidates.listed)),
            tried=sum(map(group.holds, tried)),
        )
        for own, group in zip(result.libraries, candidates.grouping.libraries, strict=False)
    )
    return replace(
        completed(result, candidates.grouping.overall),
        solutions=candidates.size,
        tried=len(tried),
        libraries=libraries,
        old_winners=candidates.old_winners,
        refusals=tuple(candidates.absent),
    )


def _claims_gain(result: ProblemResult) -> bool:
    return any((part.speedup or 1) > 1 for part in result.parts)


def _joined(parts: Sequence[ProblemResult]) -> ProblemResult:
    return replace(parts[0], libraries=tuple(parts[1:]))


def _awaiting_verification(result: ProblemResult) -> ProblemResult:
    """Marks any gain for verification. A default that stays gains nothing, so needs none."""
    result = _joined([replace(part, verified=(part.speedup or 1) == 1) for part in result.parts])
    return replace(result, pending="verify" if _claims_gain(result) else "")


def _held_back(part: ProblemResult, finalists: tuple[str, ...]) -> ProblemResult:
    """Makes the default the winner for now, since a gain in bursts may be a loss under load."""
    likely = part.speedup or 1.0
    part = replace(part, finalists=finalists, likely_speedup=likely, tied_with=(), verified=False)
    return with_default(part)


def _awaiting_blocks(result: ProblemResult) -> ProblemResult:
    """Has blocks verify the winners of the bursts, with no second final."""
    parts = [
        _held_back(part, (part.winner,)) if part.winner and (part.speedup or 1) > 1 else part
        for part in result.parts
    ]
    return replace(_joined(parts), pending="verify", throttles=True)


def after_race(
    result: ProblemResult, runner: ProblemRunner, trial_index: TrialIndex, is_light: bool
) -> ProblemResult:
    """Returns the result with its next step: a final under sustained load, verification or none."""
    settings, grouping = runner.context.settings, runner.candidates.grouping
    if not (result.winner and settings.verifies):
        return result
    stages = [screening(settings, runner.timing).stage, *(s.name for s in racing_stages(settings))]
    times = trial_index.latest_times(stages)
    slowdown = _ASSUMED_SLOWDOWN if settings.load == "steady" else 1.0
    if settings.load == "auto" and len(times) > 1:
        # Only on a GPU is it known that speed tells power.
        recalled = recall(runner, result) if runner.context.runtime.asynchronous else None
        slowdown = recalled or probe(runner, result)
    if slowdown == 1:
        return _awaiting_verification(result)
    if is_light and _claims_gain(result):
        return _awaiting_blocks(result)
    if is_light:
        return replace(_awaiting_verification(result), throttles=True)

    thorough = settings.load == "steady" or settings.search == "exhaustive"
    parts = []
    for part, group in zip(result.parts, (grouping.overall, *grouping.libraries), strict=True):
        count = _THOROUGH_FINALISTS if thorough else _FINALISTS
        own = {key: time for key, time in times.items() if group.holds(key)}
        count = count if part is result else _LIBRARY_FINALISTS
        params_of = runner.candidates.params_of
        chosen = choose_finalists(own, group.default, slowdown, count, params_of, thorough)
        warm_keys = (key for key in grouping.warm_keys if key in own)
        keys = dict.fromkeys(filter(None, [part.winner, *chosen, *warm_keys]))
        parts.append(_held_back(part, tuple(key for key in keys if key != group.default)))
    return replace(_joined(parts), pending="steady", throttles=True)


def _throttles(result: ProblemResult, runner: ProblemRunner, guess: bool | None) -> bool:
    if recalled := recall(runner, result):
        return recalled > 1
    return probe(runner, result) > 1 if guess is None else guess


def after_quick_pass(
    result: ProblemResult, runner: ProblemRunner, guessed_throttling: bool | None
) -> ProblemResult:
    """Returns a quick pass's result with its next step, which is verification or none.

    There is no time for a second final, so if the problem throttles, blocks verify this winner.
    """
    load = runner.context.settings.load
    if not result.winner:
        return result
    if load == "burst" or not _claims_gain(result):
        return _awaiting_verification(result)
    if load == "auto" and not _throttles(result, runner, guessed_throttling):
        return _awaiting_verification(result)
    return _awaiting_blocks(result)
