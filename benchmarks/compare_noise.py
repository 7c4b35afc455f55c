"""How often `sweep compare` cries wolf on real repeats, and what it catches. No GPU.

The files hold one figure per run and no samples, so the rule's sample intervals play no part.
"""

import argparse
import csv
import gzip
import random
from collections import defaultdict
from itertools import pairwise, permutations
from pathlib import Path

from benchmarks.tables import print_table
from sweep.analysis.compare.noise import THRESHOLD, Time, problem_change, workload_change

# A pair of runs is a list of problems. Each is a list of (A, B): the winner's, then the default's.


def _rocblas_runs(path, label):
    runs = defaultdict(dict)
    with path.open() as lines:
        for row in csv.DictReader(lines):
            shape = tuple(row[name] for name in ("M", "N", "K", "dtype", "opA", "opB"))
            runs[row[label]][shape] = [Time(1e3 * float(row[ms])) for ms in ("best_ms", "def_ms")]
    return list(runs.values())


def _joined(a, b):
    return [list(zip(a[shape], b[shape], strict=True)) for shape in a if shape in b]


def repeats(folder):
    runs = _rocblas_runs(folder / "mi300x_rocblas_three_repeats.csv", "run")
    return [_joined(a, b) for a, b in permutations(runs, 2)]


def releases(folder):
    runs = _rocblas_runs(folder / "mi300x_rocblas_five_releases.csv", "rocm")
    return [_joined(a, b) for a, b in pairwise(runs)]


def moe_repeats(folder):
    candidates = defaultdict(list)
    with gzip.open(folder / "matrix_gfx950_moe_fp4_two_runs.csv.gz", "rt") as lines:
        for row in csv.DictReader(lines):
            candidates[tuple(row.values())[:6]].append(row)
    runs = [
        {shape: [Time(min(float(row[us]) for row in rows))] for shape, rows in candidates.items()}
        for us in ("us_run1", "us_run2")
    ]
    return [_joined(a, b) for a, b in permutations(runs, 2)]


def regressions(problems, threshold, widen=True):
    among = len(problems) if widen else 1
    return sum(
        problem_change(a, b, threshold, among).finding == "regression"
        for problem in problems
        for a, b in problem
    )


def fails(problems, threshold, widen=True):
    """Whether the command would exit with 1."""
    return regressions(problems, threshold, widen) > 0 or any(
        workload_change([(1, a, b) for a, b in role], threshold).finding == "regression"
        for role in zip(*problems, strict=True)
    )


def slowed(problems, factor, how_many):
    """With the first winners of B made slower."""
    changed = [[(a, Time(b.us * factor)), *rest] for (a, b), *rest in problems[:how_many]]
    return changed + problems[how_many:]


def draws(pairs, size, number):
    rng = random.Random(0)
    return [rng.sample(pair := rng.choice(pairs), size or len(pair)) for _ in range(number)]


def _share(outcomes):
    return f"{sum(outcomes) / len(outcomes):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the three files lie")
    parser.add_argument("--threshold", type=float, default=THRESHOLD)
    parser.add_argument("--draws", type=int, default=2000)
    given = parser.parse_args()
    threshold, number = given.threshold, given.draws
    sources = {
        "MI300X, 3 repeats": repeats(given.folder),
        "gfx950, 2 repeats": moe_repeats(given.folder),
        "MI300X, 5 releases": releases(given.folder),
    }
    rows = []
    for name, pairs in sources.items():
        for widen in (True, False):
            drawn = (draws(pairs, size, number) for size in (1, 10, 50))
            rows.append(
                [
                    name,
                    "The rule" if widen else "Not widened",
                    *(_share([fails(each, threshold, widen) for each in some]) for some in drawn),
                    f"{sum(fails(each, threshold, widen) for each in pairs)} of {len(pairs)}",
                    f"{sum(regressions(each, threshold, widen) for each in pairs)} of "
                    f"{sum(len(problem) for each in pairs for problem in each):,}",
                ]
            )
    print_table(["Data", "Margin", "1 problem", "10", "50", "All", "Times flagged"], rows)

    drawn = [draws(sources["MI300X, 3 repeats"], size, number // 4) for size in (1, 10, 50, None)]
    rows = [
        [
            f"{'One' if one else 'Every'} winner, by {factor - 1:.0%}",
            *(
                _share([fails(slowed(p, factor, 1 if one else len(p)), threshold) for p in some])
                for some in drawn
            ),
        ]
        for one, factor in [(True, 1.1), (True, 1.3), (False, 1.03), (False, 1.1)]
    ]
    print_table(["Slowed", "1 problem", "10", "50", "All"], rows)


if __name__ == "__main__":
    main()
