"""This module takes a solution out of a problem's result, when it fails after the race."""

from dataclasses import replace

from sweep.core.trials import Failure, ProblemResult, split_key

_NO_GAIN = {"speedup": None, "speedup_low": None, "speedup_high": None}
_NO_DENSE = dict.fromkeys(name for name in ProblemResult.__dataclass_fields__ if "dense" in name)


def with_default(result: ProblemResult) -> ProblemResult:
    """Returns the result with its default as the winner, if it has a default that works."""
    if not result.default_time_us:
        return result
    return replace(
        result,
        winner=result.default,
        winner_index=result.default_index,
        time_us=result.default_time_us,
        workspace_bytes=None,
        speedup=1.0,
        speedup_low=1.0,
        speedup_high=1.0,
    )


def without(result: ProblemResult, key: str, failure: Failure) -> ProblemResult:
    """Returns the result without a failed solution.

    The default takes a failed winner's place. Without a default, the problem then has no winner.
    """
    name, cause = split_key(key)[1], f"({failure.status}: {failure.reason})"
    result = replace(
        result,
        finalists=tuple(each for each in result.finalists if each != key),
        tied_with=tuple(each for each in result.tied_with if each != key),
        libraries=tuple(without(each, key, failure) for each in result.libraries),
    )
    if key == result.dense:
        return replace(result, **_NO_DENSE)  # type: ignore[arg-type]
    if key == result.default:
        reason = f"no gain can be given, because the default failed {cause}"
        result = replace(result, **_NO_GAIN)  # type: ignore[arg-type]
        result = replace(
            result, default_time_us=None, default_failure=failure.status, reason=reason
        )
    if key != result.winner:
        return result
    result = replace(result, withdrawn=key, reason=f"{name} is withdrawn: it failed {cause}")
    if result.default_time_us:
        return with_default(result)
    return replace(result, winner=None, winner_index=None, time_us=None, pending="")
