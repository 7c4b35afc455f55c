"""How often the race picks within 1% of the best, on a table of raw samples. No GPU."""

import argparse

from benchmarks.search_replay import replay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--seeds", type=int, default=200)
    given = parser.parse_args()
    losses = [replay(given.table, "exhaustive", 1, seed)[0] for seed in range(given.seeds)]
    close = sum(1 / (1 - loss) <= 1.01 for loss in losses)
    print(f"within 1% in {close} of {len(losses)} runs; the worst lost {max(losses):.2%}")


if __name__ == "__main__":
    main()
