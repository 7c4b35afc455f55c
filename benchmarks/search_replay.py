"""Each strategy's loss against the share of solutions tried, on recorded tables. No GPU."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import mean

from matplotlib import pyplot

from benchmarks.tables import print_table
from sweep.app.replay.replay import losses, play
from sweep.app.replay.table import read_table
from sweep.core.options import Settings

SEARCHES = ("random", "genetic", "model")
SHARES = (0.01, 0.03, 0.1, 0.3)
recording_of = cache(read_table)


def replay(table, search, share, seed):
    """The mean loss over the table's problems, and the seconds that the replay took."""
    recording, started_s = recording_of(table), time.perf_counter()
    trials = max(int(share * max(map(len, recording.cells.values()))), 1)
    settings = Settings(search=search, max_trials=trials, seed=seed, validate="off")
    outcomes = {id: effects.outcome for _, id, effects in play(recording, settings)}
    return mean(losses(recording, outcomes)), time.perf_counter() - started_s


def curves(pool, table, seeds):
    runs = {
        (search, share): [pool.submit(replay, table, search, share, seed) for seed in range(seeds)]
        for search in SEARCHES
        for share in SHARES
    }
    runs["exhaustive", 1] = [pool.submit(replay, table, "exhaustive", 1, 0)]
    results = {point: [run.result() for run in each] for point, each in runs.items()}
    curve = {point: mean(loss for loss, _ in each) for point, each in results.items()}
    slowest_s = max(seconds for _, seconds in results["model", 0.03])
    print(f"{Path(table).name}: exhaustive loses {curve['exhaustive', 1]:.2%}, ", end="")
    print(f"and the slowest replay of model at 3% took {slowest_s:.0f} s\n")
    print_table(
        ["Search", *(f"{share:.0%}" for share in SHARES)],
        [[name, *(f"{curve[name, share]:.2%}" for share in SHARES)] for name in SEARCHES],
    )
    return curve


def draw(curves_by_table, path):
    figure, (panels,) = pyplot.subplots(
        1, len(curves_by_table), figsize=(9, 3.4), squeeze=False, layout="constrained"
    )
    for panel, (table, curve) in zip(panels, curves_by_table.items(), strict=True):
        for name in SEARCHES:
            points = [100 * curve[name, share] for share in SHARES]
            panel.plot([100 * share for share in SHARES], points, "o-", label=name)
        panel.plot([100], [100 * curve["exhaustive", 1]], "ks", label="exhaustive")
        panel.set(title=Path(table).name.partition(".")[0], xscale="log")
        panel.set(xlabel="solutions tried, %", ylabel="mean loss against the best, %")
        panel.set_yscale("symlog", linthresh=0.1)
        panel.set_xticks(ticks := [1, 3, 10, 30, 100], ticks)
        panel.set_yticks(ticks := [0, 0.1, 0.3, 1, 3, 10, 30], ticks)
        panel.set_ylim(0, 50)
        panel.grid(alpha=0.3)
    panels[0].legend(loc="upper right")
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", help="a PNG file to draw")
    given = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        found = {table: curves(pool, table, given.seeds) for table in given.tables}
    if given.plot:
        draw(found, given.plot)


if __name__ == "__main__":
    main()
