"""The tuned kernel beside the vendor's default, through the real command, in one run on a GPU."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from pyarrow import parquet

import sweep
from benchmarks.tables import print_table
from sweep.providers.loading import load_providers

WORKLOAD = """
problems:
  - {sizes: 4096x4096x4096, dtype: f32}
  - {sizes: [4096x4096x4096, 5120x16x8192], dtype: bf16, trans: [TN, NN]}
"""


class VendorDefault(sweep.Provider):
    """Only the library's own choice, so that the final sets the best kernel against it."""

    name = "vendor"

    def __init__(self, runtime):
        super().__init__(runtime)
        self._library = load_providers([], runtime)[0]
        self.capturable = self._library.capturable

    def solutions(self, problem, workspace_bytes):
        return [self.default(problem, workspace_bytes)]

    def default(self, problem, workspace_bytes):
        return self._library.default(problem, workspace_bytes)

    def prepare(self, problem, solution):
        return self._library.prepare(problem, solution)


def final_rows(folder):
    trials = parquet.read_table(folder / "results.parquet").to_pylist()
    for winner in parquet.read_table(folder / "winners.parquet").to_pylist():
        own = [trial for trial in trials if trial["problem_id"] == winner["problem_id"]]
        final = {trial["provider"]: trial for trial in own if trial["stage"] == "final"}
        ours, theirs = final["kernel"], final["vendor"]
        yield [
            "{m}x{n}x{k} {trans_a}{trans_b} {a_type}".format(**winner),
            winner["solutions_tried"] - 1,
            len({trial["solution"] for trial in own if trial["status"] == "wrong"}),
            f"{theirs['time_us']:,.1f}",
            f"{ours['time_us']:,.1f}",
            f"{theirs['time_us'] / ours['time_us']:.2f}",
            ours["solution"],
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default=WORKLOAD, help="as gemm-sweep YAML")
    with tempfile.TemporaryDirectory() as scratch:
        workload, folder = Path(scratch, "workload.yaml"), Path(scratch, "out")
        workload.write_text(parser.parse_args().workload)
        providers = ["--provider", f"{__spec__.name}:VendorDefault", "--provider", "kernel"]
        options = ["--validate", "all", "--load", "burst", "--search", "model"]
        command = ["sweep", "run", workload, *providers, *options, "-o", folder]
        subprocess.run([sys.executable, "-m", *command], stdout=sys.stderr, check=True)
        headers = ["Problem", "Tried", "Wrong", "Default, us", "Kernel, us", "Speed", "Winner"]
        print_table(headers, list(final_rows(folder)))


if __name__ == "__main__":
    main()
