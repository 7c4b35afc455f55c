"""This module lets a folder resume whose refused problems have since become real ones.

Version 0.1 kept block scales, swizzles, groups and gradients as words in `extras`, and measured no
such problem. The same input now gives typed problems, which have other ids.
"""

from collections.abc import Mapping

from sweep.store.manifest_types import Fields

Problems = Mapping[str, Fields]  # a manifest's, by id


def _shape(problem: Fields) -> tuple[object, ...]:
    """Returns what both readings agree on. They differ on a group's sizes."""
    is_group = problem.get("members") or "grouped_gemm" in problem.get("extras", "")
    sizes = () if is_group else (problem["m"], problem["n"], problem["k"])
    return *sizes, problem["batch"], problem["trans_a"], problem["trans_b"]


def retyped(stored: Problems, wanted: Problems) -> dict[str, Fields]:
    """Returns the stored problems, with the wanted ones in place of those that they stand for."""
    if any("op" in each for each in stored.values()):
        return dict(stored)
    shapes = set(map(_shape, wanted.values()))
    old = {
        id: each
        for id, each in stored.items()
        if each.get("extras") and id not in wanted and _shape(each) in shapes
    }
    replaced = set(map(_shape, old.values()))
    # That version left a gtest file's groups out altogether.
    new = {id: p for id, p in wanted.items() if _shape(p) in replaced or p["members"]}
    return new | {id: each for id, each in stored.items() if id not in old}
