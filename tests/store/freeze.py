"""Writes this version's folder under frozen/, which every later version must open.

    python -m tests.store.freeze

Run it for each release. A released folder is never edited, and neither are the times below.
"""

import shutil
from pathlib import Path

from sweep.core.problem import Problem
from sweep.core.version import VERSION
from tests.support.replayed import recording, replayed

FROZEN = Path(__file__).parent / "frozen"
TUNED = Problem.create(512, 256, 128, "bf16", trans_a="T")
UNBEATEN = Problem.create(64, 64, 64, "f16", batch=8)
HOPELESS = Problem.create(3, 5, 7)


def replay_into(folder):
    """The problem that has no winner gives a resumed run something to do."""
    recordings = [
        recording(
            {
                TUNED: {"stock": [60.0 * pace], "quick": [40.0 * pace], "broken": "no such tile"},
                UNBEATEN: {"stock": [30.0 * pace], "slow": [45.0 * pace]},
                HOPELESS: {"stock": "too small"},
            },
            model,
            calls={TUNED: 10},
        )
        for model, pace in [("fast GPU", 1), ("slow GPU", 2)]
    ]
    return replayed(folder, *recordings)


def main():
    folder = FROZEN / VERSION
    shutil.rmtree(folder, ignore_errors=True)
    replay_into(folder)
    (folder / ".lock").unlink()  # it names the host
    for name in "report.html", "debug.log":  # nothing reads them
        (folder / name).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
