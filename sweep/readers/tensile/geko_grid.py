"""This module computes GEKO's grid of sizes.

The grid has the sizes that a GPU covers in about four rounds of 256 x 256 tiles.
"""

from itertools import pairwise, product

_CORNER_UNIT = 512
_SMALL_EXTENTS = (16, 32, 64, 96)
# This maps the start of each span to its step at density 1. A span ends where the next begins.
_STEP_FROM = {128: 16, 256: 32, 512: 64, 1024: 256, 2048: 512, 4096: 1024, 16384: 2048}
_DEPTHS = (256, 1024, 4096, 8192, 16384)
_DEEPEST_WHEN_WIDE, _WIDE = 4096, 1024

Point = tuple[int, int]  # M and N


def grid_sizes(compute_units: int, density: int) -> list[dict[str, int]]:
    """Returns the grid. A larger density makes it sparser, and a prime count of CUs has none."""
    corners = [
        (_CORNER_UNIT * compute_units // factor, _CORNER_UNIT * factor)
        for factor in range(2, compute_units // 2 + 1)
        if compute_units % factor == 0
    ]
    if not corners:
        return []
    extents = list(_SMALL_EXTENTS)
    for start, end in pairwise([*_STEP_FROM, corners[0][0] + 1]):
        extents += range(start, end, _STEP_FROM[start] * density)
    points = [point for point in product(extents, extents) if _is_inside(point, corners)]
    return [
        {"m": m, "n": n, "k": k}
        for k in _DEPTHS
        for m, n in points
        if k <= _DEEPEST_WHEN_WIDE or min(m, n) <= _WIDE
    ]


def _is_inside(point: Point, corners: list[Point]) -> bool:
    """Says whether the point is on or below the boundary, whose corners rise in N and fall in M."""
    m, n = point
    above = next((index for index, corner in enumerate(corners) if corner[1] > n), None)
    if above is None:
        return False
    # Below the first corner, GEKO takes the line from the last one.
    (left_m, high_n), (right_m, low_n) = sorted([corners[above], corners[above - 1]])
    if left_m == right_m:
        return m < left_m
    return (n - low_n) * (right_m - left_m) <= (right_m - m) * (high_n - low_n)
