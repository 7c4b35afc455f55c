"""This module writes a run that has two providers, two workers, two models and many failures."""

from dataclasses import replace
from unittest.mock import patch

from sweep.app.lifecycle import write_results
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult, Trial
from sweep.report.console import make_console
from sweep.report.progress import Progress
from tests.report.runs import CPU, MI300X, recording, won, workload_with

LONG_NAME = "Cijk_Alik_Bljk_MT256x128x64_" + "_".join(f"P{letter}A1" for letter in "ABCDEFGHIJ" * 5)
NARROW = Problem.create(4096, 4096, 4096, "bf16", bias_type="bf16", activation="gelu", beta=1.0)
WIDE, THIRD = Problem.create(8192, 16, 1024, "bf16"), Problem.create(512, 512, 512, "f16")
TWIN = Problem.create(512, 512, 512, "f16", lda=1024)
LOST = Problem.create(9, 9, 9)
CRASH = "the process died of signal 6: " + "\0" * 72 + "\x1b[31mMemory access fault\x1b[0m\n"
PLAIN_CRASH = "the process died of signal 6: Memory access fault"
WRONG_TRIALS = 300  # over 256, so that their codes need two bytes


def _timed(provider, names_and_times, default_us):
    return [
        Trial(f"{provider}:{name}", "screen", samples_us=(time_us,), baseline_us=default_us)
        for name, time_us in names_and_times
    ]


def _jobs():
    # Within 4% of the winner. Those without SK are the fastest, and those with SK0 the slowest.
    suffixes = {"": 1.0, "_SK3": 1.015, "_SK0": 1.03}
    close = [
        (f"MT{n}x8{suffix}", 200 * ratio + n / 10)
        for suffix, ratio in suffixes.items()
        for n in range(1, 13)
    ]
    wrong = [
        Trial(f"lt:{LONG_NAME}_W{n}", "screen", "wrong", f"it is off by {n}.5", solution_index=n)
        for n in range(WRONG_TRIALS)
    ]
    refused = [
        Trial(f"{provider}:big{n}", "screen", "unsupported", "it needs more workspace")
        for provider in ("lt", "blas")
        for n in range(3)
    ]
    far = [(f"far{n}", 10 * 1.2**n) for n in range(30)]  # up to 198 times the winner

    def result(key, default_us, time_us):
        return replace(won(default_us, time_us, noise=0.004), winner=key, winner_index=7)

    yield NARROW, _timed("lt", close, 204) + wrong, result(f"lt:{LONG_NAME}", 204, 200), "gpu0"
    spread_out = _timed("blas", far, 14) + _timed("lt", far[3:9], 14)
    yield WIDE, spread_out + refused, result("blas:far0", 14, 10), "gpu1"
    yield THIRD, _timed("lt", far[:5], 12) + refused[:1], result("lt:far0", 12, 10), "gpu0"
    without_one = replace(result("lt:far0", 11, 10), refusals=("mine: it has no f16",))
    yield TWIN, _timed("lt", far[:5], 11), without_one, "gpu1"
    yield LOST, [Trial("blas:bad", "screen", "crashed", CRASH)], ProblemResult(reason=CRASH), "gpu0"


def write_mixed_run(path):
    """Writes the run, whose reports are a second apart, and returns its page."""
    workload = workload_with(dict.fromkeys([NARROW, WIDE, THIRD, TWIN, LOST], 10))
    with recording(path, workload) as (folder, store):
        for second, (problem, trials, result, gpu) in enumerate(_jobs()):
            with patch("sweep.core.tables.time") as clock:
                clock.time.return_value = 1e9 + second
                store(problem, trials, result, MI300X, f"node-17.cluster.example:{gpu}")
        store(THIRD, _timed("p", [("a", 10)], 30), won(30, 10), CPU)
        write_results(folder, workload, Progress(make_console()))
    return path / "report.html"
