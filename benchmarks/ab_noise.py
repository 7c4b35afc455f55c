"""How often `sweep ab` claims a change for a file that changes nothing. Needs no GPU.

    python -m benchmarks.ab_noise

The application multiplies seeded matrices with numpy, and is judged by its wall time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks.tables import print_table

_FILE = """Git Version: abc
transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,solution_index
N,N,1,8,8,8,f16_r,f16_r,f16_r,f32_r,5
"""
_APPLICATION = "import numpy; a = numpy.random.default_rng({}).random((1500, 1500)); a @ a"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "tuned.txt")).write_text(_FILE)
        for seed in range(parser.parse_args().runs):
            command = [sys.executable, "-m", "sweep", "ab", file, "--json"]
            command += ["--", sys.executable, "-c", _APPLICATION.format(seed)]
            results.append(json.loads(subprocess.run(command, capture_output=True).stdout))
    verdicts = Counter(each["verdict"] for each in results)
    widths = [each["speedup_high"] - each["speedup_low"] for each in results]
    print_table(
        ["No change", "Gain", "Loss", "Median width of the interval"],
        [[verdicts["none"], verdicts["gain"], verdicts["loss"], f"{median(widths):.1%}"]],
    )


if __name__ == "__main__":
    main()
