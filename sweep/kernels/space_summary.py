"""This module lists the distinct kernels of a space, and counts its other combinations."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import Alternative, Forks, KernelSpace, Recipe
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import require_supported
from sweep.kernels.design import built_in_forks, default_settings, design_forks
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import split_of
from sweep.kernels.parameters import Rejected, why_no_effect
from sweep.kernels.resolve import Resolver
from sweep.kernels.targets import Target

# These count combinations that differ in a parameter with an effect. A larger space is sampled.
MOST_EXAMINED, MOST_DESIGNED = 100_000, 6_000
_MOST_THREADS_IN_A_GRID = 2**32 - 1

_Axis = Sequence[tuple[Alternative, int]]  # each with how many of the file's it stands for


class SpaceSummary(NamedTuple):
    """A SpaceSummary holds a space's distinct kernels, and what became of its other combinations.

    `examined` is the sum of the rejected, the merged and the kernels.
    """

    raw: int
    examined: int
    rejected: Mapping[str, int]  # by reason
    merged: int
    kernels: tuple[Kernel, ...]
    ignored: Mapping[str, str]  # why each of these parameters has no effect


def _combinations(axes: Sequence[_Axis], most: int) -> Iterator[Sequence[tuple[Alternative, int]]]:
    if math.prod(map(len, axes)) <= most:
        yield from product(*axes)
        return
    rng, sampled = random.Random(0), set[tuple[int, ...]]()
    while len(sampled) < most:
        if (choices := tuple(rng.randrange(len(axis)) for axis in axes)) not in sampled:
            sampled.add(choices)
            yield [axis[choice] for axis, choice in zip(axes, choices, strict=True)]


def _require_launchable(kernel: Kernel, resolver: Resolver, workspace_bytes: int | None) -> None:
    split = split_of(kernel, resolver.problem, resolver.target)
    if workspace_bytes is not None and split.workspace_bytes > workspace_bytes:
        raise Rejected("its partial sums do not fit the workspace")
    if split.blocks * max(kernel.threads(resolver.target.wave), 2) > _MOST_THREADS_IN_A_GRID:
        raise Rejected("its grid is too large to launch")


def _count(
    forks: Forks, resolver: Resolver, workspace_bytes: int | None, most: int
) -> SpaceSummary:
    names = dict.fromkeys(name for axis in forks.axes for each in axis for name, _ in each)
    ignored = {name: why for name in names if (why := why_no_effect(name, resolver.target))}
    axes = [
        list(Counter(tuple(s for s in each if s[0] not in ignored) for each in axis).items())
        for axis in forks.axes
    ]
    rejected: Counter[str] = Counter()
    kernels: dict[Kernel, None] = {}
    examined = 0
    for combination in _combinations(axes, most):
        examined += (repeats := math.prod(repeats for _, repeats in combination))
        try:
            kernel = resolver.resolve({name: v for each, _ in combination for name, v in each})
            _require_launchable(kernel, resolver, workspace_bytes)
            kernels[kernel] = None
        except Rejected as rejection:
            rejected[str(rejection)] += repeats
    merged = examined - rejected.total() - len(kernels)
    reasons = dict(rejected.most_common())
    return SpaceSummary(forks.combinations, examined, reasons, merged, tuple(kernels), ignored)


@lru_cache(16)
def summarize_space(
    space: KernelSpace, problem: Problem, target: Target, workspace_bytes: int | None = None
) -> SpaceSummary:
    """Resolves a space's combinations. Raises Unsupported if no kernel can run the problem."""
    resolver = Resolver(problem, target)
    if isinstance(space, Recipe):
        most = min(space.most_kernels or MOST_DESIGNED, MOST_DESIGNED)
        return _count(design_forks(space, problem, target), resolver, workspace_bytes, most)
    return _count(space, resolver, workspace_bytes, MOST_EXAMINED)


def kernels_for(
    spaces: Sequence[KernelSpace], problem: Problem, target: Target, workspace_bytes: int
) -> list[Kernel]:
    """Returns the kernels of the spaces or, given no space, of the built-in forks.

    Raises Unsupported if there are none.
    """
    require_supported(problem)
    summaries = [
        summarize_space(space, problem, target, workspace_bytes)
        for space in spaces or [built_in_forks(problem, target)]
    ]
    if kernels := list(dict.fromkeys(kernel for each in summaries for kernel in each.kernels)):
        return kernels
    reasons = dict.fromkeys(reason for each in summaries for reason in each.rejected)
    raise Unsupported(f"every combination is rejected ({'; '.join(reasons) or 'there is none'})")


def default_kernels(problem: Problem, target: Target, workspace_bytes: int) -> Iterator[Kernel]:
    """Yields candidates for the default, best first. Only compiling shows whether one spills."""
    resolver = Resolver(problem, target)
    for settings in default_settings(problem, target):
        with suppress(Rejected):
            _require_launchable(kernel := resolver.resolve(settings), resolver, workspace_bytes)
            yield kernel
