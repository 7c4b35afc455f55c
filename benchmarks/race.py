"""The race against fixed counts, on seven bf16 TN shapes. Needs a GPU, for about a minute.

The scheduler and the executor run in this process, as they would in one actor. Validation is on.
"""

import argparse
import math
import random
import time
from contextlib import closing
from dataclasses import replace
from statistics import geometric_mean, mean
from typing import NamedTuple

from benchmarks.gpu import open_context, replay_graphs_us
from benchmarks.tables import print_table
from sweep import Provider
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.core.units import MIB
from sweep.core.workload import Timing
from sweep.race.elimination import StageBatch
from sweep.worker.runner import ProblemRunner
from sweep.worker.stages import StageTimer
from tests.support.engine import sweep_inline, workload_of

SHAPES = [
    (256, 256, 256),
    (1024, 1024, 1024),
    (3136, 256, 64),
    (5120, 16, 8192),
    (10240, 128, 5120),
    (5120, 777, 3200),
    (4096, 4096, 4096),
]
TIMING = Timing(workspace_bytes=32 * MIB)
LONG_FIXED_SAMPLE, LEADERS = 8, 20
LONG_LIST_ROUNDS, SHORT_LIST, SHORT_LIST_ROUNDS = 15, 8, 80


class Sample(Provider):
    """A provider's first eight solutions, and a random sample of the rest."""

    keeps_code_loaded = capturable = True

    def __init__(self, whole, size):
        super().__init__(whole.runtime)
        self.name, self._whole, self._size = whole.name, whole, size
        self._positions = {}
        self.default, self.release = whole.default, whole.release

    def solutions(self, problem, workspace_bytes):
        found = self._whole.solutions(problem, workspace_bytes)
        if problem not in self._positions:  # drawn in the untimed pass, and nested by size
            rest = random.Random(0).sample(range(8, len(found)), len(found) - 8)
            self._positions[problem] = [*range(8), *rest][: self._size]
        return [found[position] for position in self._positions[problem]]

    def prepare(self, problem, solution):
        return self._whole.prepare(problem, solution)


class Race(NamedTuple):
    result: ProblemResult
    wall_s: float
    screened_us: dict
    leaders: list


def leaders(trials):
    ranked = sorted((t for t in trials if t.status == "ok"), key=lambda trial: trial.time_us)
    return [trial.key for trial in ranked[:LEADERS]]


def race(context, problem):
    started_s = time.perf_counter()
    swept = sweep_inline(context, workload_of(problem, timing=TIMING))
    wall_s = time.perf_counter() - started_s
    screened = [t for t in swept.trials if t.stage == "screen" and t.status == "ok"]
    batch = [trial for trial in swept.trials if trial.stage == "heat"]
    return Race(swept.result, wall_s, {t.key: t.time_us for t in screened}, leaders(batch))


def fixed(runner, keys, cold, hot):
    """The trials, and seconds per solution. Set-up, validation and the final are left out."""
    started_s = time.perf_counter()
    batch = StageBatch("fixed", tuple(keys), cold, hot)
    trials, _ = StageTimer(runner, random.Random(0)).run(batch, math.inf)
    return trials, (time.perf_counter() - started_s) / len(keys)


def retime(runtime, runner, races, more_candidates):
    """Times for the winners and the best candidates. Those that chose the latter are not reused."""
    typical_us, finalists = races[0].result.time_us, {each.result.winner for each in races}
    candidates = finalists.union(more_candidates, *(each.leaders for each in races))
    first_us = replay_graphs_us(runtime, runner, sorted(candidates), typical_us, LONG_LIST_ROUNDS)
    for each in races:
        finalists.update(sorted(candidates & {*each.screened_us}, key=first_us.get)[:SHORT_LIST])
    return replay_graphs_us(runtime, runner, sorted(finalists), typical_us, SHORT_LIST_ROUNDS)


def measure(stations, problem):
    """A row per station. The fixed counts are measured on the first, whose sample is smallest."""
    for context in stations:
        with closing(ProblemRunner(context, problem, TIMING)) as runner:
            runner.load(runner.candidates.listed)  # first code load
    races = [race(context, problem) for context in stations]

    with closing(ProblemRunner(stations[-1], problem, TIMING)) as runner:
        by_time = sorted(races[0].screened_us, key=races[0].screened_us.get)
        short_trials, short_s = fixed(runner, by_time, 2, 10)
        # Evenly spaced by time, since a few slow solutions make up most of the total.
        step = len(by_time) // LONG_FIXED_SAMPLE
        _, long_s = fixed(runner, by_time[step // 2 :: step], 1000, 10)
        retimed_us = retime(stations[0].runtime, runner, races, leaders(short_trials))
    return [
        {
            "shape": f"{problem.m} x {problem.n} x {problem.k}",
            "solutions": result.solutions,
            "once_s": sum(screened_us.values()) / 1e6,
            "race_s": wall_s,
            "short_s": short_s * result.solutions,
            "long_s": long_s * result.solutions,
            "reported_us": result.time_us,
            "retimed_us": retimed_us[result.winner],
            "speedup": result.speedup,
            "regret": retimed_us[result.winner]
            / min(time_us for key, time_us in retimed_us.items() if key in screened_us)
            - 1,
        }
        for result, wall_s, screened_us, _ in races
    ]


def report(title, rows):
    print(title, end="\n\n")
    headers = "m x n x k|Solutions|One launch of each, s|Limit, s|Race, s|2 + 10, s|1000 + 10, s"
    headers += "|Winner, us|Graph replay, us|Gain|Regret"
    cells = (
        "{shape}|{solutions}|{once_s:.3f}|{limit_s:.2f}|{race_s:.2f}|{short_s:.2f}|{long_s:.0f}"
        "|{reported_us:.2f}|{retimed_us:.2f}|{speedup:.3f}|{regret:.1%}"
    )
    lines = [cells.format(**row, limit_s=3 * row["once_s"] + 0.5).split("|") for row in rows]
    print_table(headers.split("|"), lines)
    for name, label in [("long_s", "1000 cold + 10 hot"), ("short_s", "2 cold + 10 hot")]:
        ratio = geometric_mean(row[name] / row["race_s"] for row in rows)
        print(f"{label} takes {ratio:.1f} times as long (geometric mean)")
    regrets = [row["regret"] for row in rows]
    print(f"regret: {mean(regrets):.2%} on average, {max(regrets):.2%} at worst\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 2000], help="of the samples")
    sizes = sorted(parser.parse_args().sizes)
    only_the_race = Settings(search="exhaustive", load="burst", verifies=False)
    whole = replace(open_context(), settings=only_the_race)
    stations = [replace(whole, providers=[Sample(whole.providers[0], size)]) for size in sizes]
    problems = [Problem.create(*shape, "bf16", trans_a="T") for shape in SHAPES]
    # Loads our own kernels and pyarrow's lazy imports, as a worker's first problem would.
    race(replace(whole, providers=[Sample(whole.providers[0], 16)]), problems[0])
    rows = [measure(stations, problem) for problem in problems]
    for size, table in zip(sizes, zip(*rows, strict=True), strict=True):
        report(f"Up to {size:,} solutions", table)


if __name__ == "__main__":
    main()
