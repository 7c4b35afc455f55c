"""Takes a solution out of a verdict, when it fails after the race has ended."""

from dataclasses import replace

from sweep.trials import Failure, Verdict, split_key

_NO_GAIN = {"speedup": None, "speedup_low": None, "speedup_high": None}
_NO_DENSE = dict.fromkeys(name for name in Verdict.__dataclass_fields__ if "dense" in name)


def with_default(verdict: Verdict) -> Verdict:
    """The verdict with its default as the winner, if it has one that works."""
    if not verdict.default_time_us:
        return verdict
    return replace(
        verdict,
        winner=verdict.default,
        winner_index=verdict.default_index,
        time_us=verdict.default_time_us,
        speedup=1.0,
        speedup_low=1.0,
        speedup_high=1.0,
    )


def without(verdict: Verdict, key: str, failure: Failure) -> Verdict:
    """The default takes a failed winner's place. Without one, the problem has no winner."""
    name, cause = split_key(key)[1], f"({failure.status}: {failure.reason})"
    verdict = replace(
        verdict,
        finalists=tuple(each for each in verdict.finalists if each != key),
        tied_with=tuple(each for each in verdict.tied_with if each != key),
        libraries=tuple(without(each, key, failure) for each in verdict.libraries),
    )
    if key == verdict.dense:
        return replace(verdict, **_NO_DENSE)  # type: ignore[arg-type]
    if key == verdict.default:
        reason = f"no gain can be given, because the default failed {cause}"
        verdict = replace(verdict, default_time_us=None, reason=reason, **_NO_GAIN)  # type: ignore[arg-type]
    if key != verdict.winner:
        return verdict
    verdict = replace(verdict, withdrawn=key, reason=f"{name} is withdrawn: it failed {cause}")
    if verdict.default_time_us:
        return with_default(verdict)
    return replace(verdict, winner=None, winner_index=None, time_us=None, pending="")
