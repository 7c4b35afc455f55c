"""This module keeps the part of a workload that `--only KEY=VALUE` selects."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.core.fields import TRANSPOSE_PAIRS
from sweep.core.problem import Problem
from sweep.core.values import LARGEST_EXTENT, Value
from sweep.core.workload import Workload

_FLAG = "--only"
_KEYS = ("dtype", "trans", "size", "m", "n", "k", "batch", "name")

Test = Callable[[Problem], bool]


class Condition(NamedTuple):
    """A Condition is one `--only KEY=VALUE`, with the test that a problem must pass."""

    key: str
    text: str
    test: Test


def read_conditions(options: Iterable[str]) -> list[Condition]:
    conditions = []
    for option in options:
        key, _, values = option.partition("=")
        if not values:
            raise Value(option, "the condition", _FLAG).error(
                "which is not KEY=VALUE; write it like dtype=bf16, m=1..256 or name=gemm_small*"
            )
        key = Value(key.strip(), "the key", _FLAG).choice(_KEYS)
        conditions.append(Condition(key, values.strip(), _test(Value(values.strip(), key, _FLAG))))
    return conditions


def _test(value: Value) -> Test:
    if value.name == "name":
        return lambda _: True  # the readers apply it, since a problem has no name
    if value.name == "dtype":
        return _has_type(value)
    if value.name == "trans":
        pair = value.choice(TRANSPOSE_PAIRS)
        return lambda problem: problem.trans_a + problem.trans_b == pair
    if value.name == "size" and ".." not in value.text:
        size = value.size()
        return lambda problem: all(getattr(problem, name) == size[name] for name in size)
    first, dots, last = value.text.partition("..")
    least = value._replace(text=first).integer() if first else 1
    most = LARGEST_EXTENT if dots else least
    if last:
        most = value._replace(text=last).integer(least)
    names = "mnk" if value.name == "size" else [value.name]
    return lambda problem: all(least <= getattr(problem, name) <= most for name in names)


def _has_type(value: Value) -> Test:
    if value.text.lower() in ("xf32", "tf32"):
        return lambda problem: problem.compute_type == "xf32"
    dtype = value.element_type()
    # A bare fp8 name stands for either flavour, here and in the problem.
    names = {dtype, f"{dtype}_ocp", f"{dtype}_fnuz"}
    names.add(dtype.removesuffix("_ocp").removesuffix("_fnuz"))
    return lambda problem: problem.a_type in names or problem.b_type in names


def name_patterns(conditions: Iterable[Condition]) -> tuple[str, ...]:
    return tuple(each.text for each in conditions if each.key == "name")


def select(workload: Workload, conditions: Sequence[Condition]) -> None:
    """Leaves out the problems that fail the conditions.

    Conditions with the same key are alternatives, and every key must be met.
    """
    for pattern in name_patterns(conditions):
        _require_name(pattern, list(workload.names))
    for key in dict.fromkeys(each.key for each in conditions):
        alike = [each for each in conditions if each.key == key]
        unwanted = [one for one in workload.entries if not any(each.test(one) for each in alike)]
        wanted = " or ".join(f"{key}={each.text}" for each in alike)
        if unwanted and len(unwanted) == len(workload.entries):
            raise InputError(
                _FLAG,
                f"{wanted} leaves none of the {len(unwanted):,} problems, such as {unwanted[0]}; "
                "widen it (`sweep plan` lists them)",
            )
        workload.leave_out(unwanted, _FLAG, f"problems that do not have {wanted}")


def _require_name(pattern: str, names: Sequence[str]) -> None:
    if not names:
        raise InputError(
            _FLAG, f"name={pattern} is given, but no input has named lists or tests; remove it"
        )
    if not any(fnmatchcase(name, pattern) for name in names):
        remedy = suggest(pattern, names)
        if "mean" not in remedy:
            remedy = f"the names are {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}"
        raise InputError(_FLAG, f"no list or test is named {pattern}; {remedy}")
