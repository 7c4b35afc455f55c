"""How throughput grows with workers, through real Ray. Simulated: the provider only waits.

Every worker count gets the same mix of problems per worker. The clock runs from when the last
worker is ready until the last result is stored, and start-up is given apart. Work is the sum of the
waits that were asked for, and efficiency is work per worker and second, against one worker's.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import sweep
from benchmarks.tables import print_table

SOLUTIONS = 200
ROWS_PER_WORKER = (40, 30, 20, 20, 10, 10, 5, 5)  # a default takes 0.1 ms per row


class Waiting(sweep.Provider):
    name = "waiting"
    keeps_code_loaded = True

    def __init__(self, runtime):
        super().__init__(runtime)
        self._gate, self._is_open, self._asked_s = Path(os.environ["SCALING_GATE"]), False, 0.0
        (self._gate / str(os.getpid())).touch()

    def solutions(self, problem, workspace_bytes):
        while not self._is_open:
            time.sleep(0.05)
            self._is_open = len(list(self._gate.iterdir())) >= int(os.environ["SCALING_WORKERS"])
        return [sweep.Solution(f"s{number}", number) for number in range(SOLUTIONS)]

    def default(self, problem, workspace_bytes):
        return sweep.Solution("s0", 0)

    def prepare(self, problem, solution):
        wait_s = 1e-4 * problem.m * (1 + solution.index / SOLUTIONS)

        def launch(operands):
            self._asked_s += wait_s
            time.sleep(wait_s)

        return launch

    def release(self, problem):
        self._gate.with_name(f"{os.getpid()}.asked").write_text(str(self._asked_s))


def last_change_s(folder):
    return max(path.stat().st_mtime for path in folder.iterdir())


def measure(workers, mixes):
    with tempfile.TemporaryDirectory() as scratch:
        (gate := Path(scratch, "gate")).mkdir()
        os.environ.update(SCALING_GATE=str(gate), SCALING_WORKERS=str(workers))
        sizes = [
            f"{m}x{copy + 1}x{position + 64}"
            for copy in range(workers * mixes)
            for position, m in enumerate(ROWS_PER_WORKER)
        ]
        started_s = time.time()
        run = sweep.run(
            output=Path(scratch, "run"),
            sizes=sizes,
            device="cpu",
            workers=workers,
            providers="benchmarks.scaling:Waiting",
            validate="off",
            search="exhaustive",
            load="burst",
            rotating_mib=0,
            workspace_mib=0,
            quiet=True,
        )
        assert run.complete
        ready_s = last_change_s(gate)
        sweep_s = last_change_s(Path(scratch, "run/trials")) - ready_s
        asked_s = sum(float(path.read_text()) for path in Path(scratch).glob("*.asked"))
    return len(sizes), ready_s - started_s, sweep_s, asked_s / workers / sweep_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="*", type=int, default=[4, 16], help="besides 1")
    parser.add_argument("--mixes", type=int, default=1, help="per worker, each of about 10 s")
    given = parser.parse_args()
    runs = {workers: measure(workers, given.mixes) for workers in [1, *given.workers]}
    print(f"Simulated, on {len(os.sched_getaffinity(0))} cores\n")
    cells = "{} {} {:.1f} {:.1f} {:.1%} {:.1%}"
    print_table(
        ["Workers", "Problems", "Start-up, s", "Sweep, s", "Time at work", "Efficiency"],
        [cells.format(n, *run, run[-1] / runs[1][-1]).split() for n, run in runs.items()],
    )


if __name__ == "__main__":
    main()
