"""Completes the verdict of a race in bursts: its reasons, its ties, and what it still awaits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sweep.measure.bench import Bench
from sweep.measure.bracket import FINAL, QUICK_FINAL, Standings, racing_stages, screening
from sweep.measure.draw import Division
from sweep.measure.finalists import choose_finalists
from sweep.measure.load import probe, recall
from sweep.measure.statistics import speedup
from sweep.measure.ties import tied_with
from sweep.measure.withdrawal import with_default
from sweep.trials import Trial, Verdict, split_key

# Each costs a block. A user who asks for `steady` or `exhaustive` has chosen to wait for more.
_FINALISTS, _THOROUGH_FINALISTS, _LIBRARY_FINALISTS = 7, 16, 2
_ASSUMED_SLOWDOWN = 1.6  # under `--load steady`, which probes nothing
_STAGES_THAT_TIE = 2  # earlier ones are too brief to tell anything apart


def _why_all_failed(failures: Sequence[Trial]) -> str:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(t.status for t in failures).items())
    if not failures:
        return "every solution is denied"
    example = failures[0]
    return f"every solution failed ({counts}); {split_key(example.key)[1]}: {example.reason}"


def _explained(verdict: Verdict, division: Division, bench: Bench, standings: Standings) -> Verdict:
    """With the division's default, and the reason why it has no winner or no gain."""
    default, reason = division.default, ""
    if not verdict.winner:
        reason = _why_all_failed([t for t in standings.failed.values() if division.holds(t.key)])
    elif default and not verdict.default:
        fate = "was not tried" if bench.lineup.offers(default) else "is denied"
        if failure := standings.failed.get(default):
            fate = f"failed ({failure.status}: {failure.reason})"
        reason = f"no gain can be given, because the default {fate}"
    index = bench.lineup.index(default or "")
    return replace(verdict, default=default, default_index=index, reason=reason)


def _ties(verdict: Verdict, division: Division, bench: Bench, standings: Standings) -> list[str]:
    if not (winner := verdict.winner):
        return []
    stages = [standings.of(stage.name) for stage in racing_stages(bench.station.settings)]
    final = standings.of(FINAL.name) or standings.of(QUICK_FINAL.name)
    tied = set(tied_with(winner, stages[-_STAGES_THAT_TIE:])) - final.keys()
    tied |= {key for key in final if not speedup(final[winner], final[key]).is_loss}
    if winner != division.default:
        tied.discard(division.default or "")  # the final has shown it to be slower
    return sorted(key for key in tied - {winner, *standings.failed} if division.holds(key))


def sum_up(verdict: Verdict, bench: Bench, standings: Standings) -> Verdict:
    lineup, tried = bench.lineup, standings.tried

    def completed(part: Verdict, division: Division) -> Verdict:
        part = _explained(part, division, bench, standings)
        return replace(part, tied_with=tuple(_ties(part, division, bench, standings)))

    libraries = tuple(
        replace(
            completed(own, division),
            solutions=sum(map(division.holds, lineup.listed)),
            tried=sum(map(division.holds, tried)),
        )
        for own, division in zip(verdict.libraries, lineup.draw.libraries, strict=False)
    )
    return replace(
        completed(verdict, lineup.draw.overall),
        solutions=lineup.size,
        tried=len(tried),
        libraries=libraries,
        old_winners=lineup.old_winners,
    )


def _claims_gain(verdict: Verdict) -> bool:
    return any((part.speedup or 1) > 1 for part in verdict.parts)


def _joined(parts: Sequence[Verdict]) -> Verdict:
    return replace(parts[0], libraries=tuple(parts[1:]))


def _awaiting_verification(verdict: Verdict) -> Verdict:
    """A default that stays has a gain of exactly 1, so only other winners are timed again."""
    verdict = _joined([replace(part, verified=(part.speedup or 1) == 1) for part in verdict.parts])
    return replace(verdict, pending="verify" if _claims_gain(verdict) else "")


def _held_back(part: Verdict, finalists: tuple[str, ...]) -> Verdict:
    """A gain in bursts may be a loss under load, so the default stands in for now."""
    likely = part.speedup or 1.0
    part = replace(part, finalists=finalists, likely_speedup=likely, tied_with=(), verified=False)
    return with_default(part)


def after_race(verdict: Verdict, bench: Bench, standings: Standings) -> Verdict:
    """The verdict with its next step: a final under sustained load, verification, or none."""
    settings, draw = bench.station.settings, bench.lineup.draw
    if not (verdict.winner and settings.verifies):
        return verdict
    stages = [screening(settings, bench.timing).stage, *(s.name for s in racing_stages(settings))]
    times = standings.latest_times(stages)
    slowdown = _ASSUMED_SLOWDOWN if settings.load == "steady" else 1.0
    if settings.load == "auto" and len(times) > 1:
        # Only on a GPU is it known that speed tells power.
        recalled = recall(bench, verdict) if bench.station.runtime.asynchronous else None
        slowdown = recalled or probe(bench, verdict)
    if slowdown == 1:
        return _awaiting_verification(verdict)

    thorough = settings.load == "steady" or settings.search == "exhaustive"
    parts = []
    for part, division in zip(verdict.parts, (draw.overall, *draw.libraries), strict=True):
        count = _THOROUGH_FINALISTS if thorough else _FINALISTS
        own = {key: time for key, time in times.items() if division.holds(key)}
        chosen = choose_finalists(
            own, division.default, slowdown, count if part is verdict else _LIBRARY_FINALISTS
        )
        seeded = (key for key in draw.seeded if key in own)
        keys = dict.fromkeys(filter(None, [part.winner, *chosen, *seeded]))
        parts.append(_held_back(part, tuple(key for key in keys if key != division.default)))
    return replace(_joined(parts), pending="steady", throttles=True)


def _throttles(verdict: Verdict, bench: Bench, guess: bool | None) -> bool:
    if recalled := recall(bench, verdict):
        return recalled > 1
    return probe(bench, verdict) > 1 if guess is None else guess


def after_quick_pass(verdict: Verdict, bench: Bench, guessed_throttling: bool | None) -> Verdict:
    """As `after_race`. There is no time for a second final, so blocks verify this one's winner."""
    load = bench.station.settings.load
    if not verdict.winner:
        return verdict
    if load == "burst" or not _claims_gain(verdict):
        return _awaiting_verification(verdict)
    if load == "auto" and not _throttles(verdict, bench, guessed_throttling):
        return _awaiting_verification(verdict)
    parts = [
        _held_back(part, (part.winner,)) if part.winner and (part.speedup or 1) > 1 else part
        for part in verdict.parts
    ]
    return replace(_joined(parts), pending="verify", throttles=True)
