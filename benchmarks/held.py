"""The gain that a run's winners hold: each solution alone, in graphs, on the host's clock.

    python -m benchmarks.held RUN... [--provider NAME]...

The product allocates the operands and launches the solutions. None of its timing is used.
"""

import argparse
import math
import random
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.gpu import open_context
from benchmarks.tables import print_table
from sweep.analysis.gain import workload_gain
from sweep.core.options import Settings
from sweep.store.stored import StoredRun
from sweep.worker.candidates import Shortlist
from sweep.worker.runner import ProblemRunner

BLOCK_S = 0.4
_GRAPH_S, _WARM_UP_S = 0.005, 3
# A GEMM that throttles the GPU varies by a percent from block to block, and the others far less.
_LARGE_FLOPS, _ROUNDS_IF_LARGE, _ROUNDS_IF_SMALL = 5e9, 6, 2


def key_of(row, prefix=""):
    return f"{row[prefix + 'provider']}:{row[prefix + 'solution']}"


def winners_of(run):
    return {row["problem_id"]: row for row in run.winners.to_pylist()}


class _Graph:
    """Launches of one solution that go through every copy of its operands equally often."""

    def __init__(self, runtime, runner, key, rough_us):
        copies, step = runner.buffers.copies, runner.step(key)
        self._launches = copies * math.ceil(1e6 * _GRAPH_S / rough_us / copies)
        step()  # loads its code
        self._graph = runtime.capture(lambda: [step() for _ in range(self._launches)])
        self._runtime, self._graph_s = runtime, self._launches * rough_us / 1e6

    def block_us(self, seconds=BLOCK_S):
        replays, started_s = 0, time.perf_counter()
        while (left_s := seconds - (time.perf_counter() - started_s)) > 0:
            for _ in range(more := math.ceil(left_s / self._graph_s)):
                self._graph.launch()
            self._runtime.synchronize()
            replays += more
        return 1e6 * (time.perf_counter() - started_s) / replays / self._launches

    def close(self):
        self._graph.destroy()


def held_us(entries, runs, providers=()):
    """Microseconds by problem id and then by run, with "default" as one more run.

    `runs` has each run's rows of winners by problem id. Without a winner, the default runs.
    """
    context = replace(open_context(providers), settings=Settings(validate="off"))
    found, plans = {}, []
    with ExitStack() as cleanup:
        # Everything is set up first, since a pause would unsettle the GPU's power control.
        for entry in sorted(entries, key=lambda entry: -entry.problem.flops):
            rows = {name: run[entry.problem.id] for name, run in runs.items()}
            keys = {name: key_of(row) for name, row in rows.items() if row["solution"]}
            wanted = Shortlist(tuple(keys.values()), required=True)
            runner = ProblemRunner(context, entry.problem, entry.timing, shortlist=wanted)
            cleanup.callback(runner.close)
            keys = dict.fromkeys(["default", *runs], runner.candidates.default) | keys
            rough_us = min(row["time_us"] or math.inf for row in rows.values())
            graphs = {
                key: cleanup.enter_context(closing(_Graph(context.runtime, runner, key, rough_us)))
                for key in dict.fromkeys(keys.values())
            }
            plans.append((entry.problem, keys, graphs))
        next(iter(plans[0][2].values())).block_us(_WARM_UP_S)
        for problem, keys, graphs in plans:
            rounds = _ROUNDS_IF_LARGE if problem.flops > _LARGE_FLOPS else _ROUNDS_IF_SMALL
            blocks_us = {key: [] for key in graphs}
            for turn in range(rounds if len(graphs) > 1 else 1):
                for key in reversed(graphs) if turn % 2 else graphs:
                    blocks_us[key].append(graphs[key].block_us())
            found[problem.id] = {name: fmean(blocks_us[key]) for name, key in keys.items()}
    return found


def print_held(stored, sample=None, providers=None):
    """Prints what some runs of one workload reported, beside what holds. `stored` is by name."""
    runs = {name: winners_of(run) for name, run in stored.items()}
    first, first_winners = next(iter(stored.values())), next(iter(runs.values()))
    entries = [each for each in first.entries if first_winners[each.problem.id]["solution"]]
    if sample:
        entries = random.Random(0).sample(entries, sample)
    times_us = held_us(entries, runs, providers or first.manifest["settings"]["providers"])

    def gains(entry, name):
        row, own_us = runs[name][entry.problem.id], times_us[entry.problem.id]
        changed = row["solution"] and key_of(row) != key_of(row, "default_")
        reported = f"{row['speedup']:.3f}" if changed else "default"
        return f"{reported} / {own_us['default'] / own_us[name]:.3f}"

    print_table(
        ["Problem", "Default, us", *(f"{name}: reported / held" for name in runs)],
        [
            [str(each.problem), f"{times_us[each.problem.id]['default']:.2f}"]
            + [gains(each, name) for name in runs]
            for each in entries
        ],
    )

    def total_us(name):
        return sum(each.calls * times_us[each.problem.id][name] for each in entries)

    rows = []
    for name, winners in runs.items():
        reported = workload_gain(entries, {e.problem.id: winners[e.problem.id] for e in entries})
        each_gain = [own["default"] / own[name] for own in times_us.values()]
        figures = reported.speedup if reported else 1, total_us("default") / total_us(name)
        figures += geometric_mean(each_gain), min(each_gain)
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    titles = f"On {len(entries)} problems", "Reported", "Held", "Mean problem", "Worst problem"
    print_table(titles, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="folders with the same problems")
    parser.add_argument("--sample", type=int, help="measure only this many problems")
    parser.add_argument(
        "--provider", action="append", help="in place of the run's; the first gives the default"
    )
    given = parser.parse_args()
    stored = {path.name: StoredRun(str(path)) for path in given.runs}
    print_held(stored, given.sample, given.provider)


if __name__ == "__main__":
    main()
