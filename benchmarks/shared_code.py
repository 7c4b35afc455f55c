"""The loss of a search that shares compiled code between problems, on a recorded table. No GPU."""

import argparse
from statistics import mean

from benchmarks.tables import print_table
from sweep.app.replay.replay import losses, play
from sweep.app.replay.table import read_table
from sweep.core.options import Settings


def replay(recording, trials, seed):
    """The mean loss over the table's problems, and the distinct solutions that were tried."""
    settings = Settings(search="model", max_trials=trials, seed=seed, validate="off")
    outcomes, tried = {}, set()
    for _, id, effects in play(recording, settings):
        outcomes[id] = effects.outcome
        tried.update(effects.trials["solution"].to_pylist() if effects.trials else ())
    return mean(losses(recording, outcomes)), len(tried)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=8)
    given = parser.parse_args()
    recording = read_table(given.table)
    results = [replay(recording, given.trials, seed) for seed in range(given.seeds)]
    rows = [[seed, f"{loss:.2%}", distinct] for seed, (loss, distinct) in enumerate(results)]
    print_table(["Seed", "Mean loss", "Distinct solutions"], [list(map(str, row)) for row in rows])


if __name__ == "__main__":
    main()
