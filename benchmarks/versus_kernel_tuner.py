"""gemm-sweep against Kernel Tuner, on the same source and configurations, on an NVIDIA GPU.

Each is a process of its own, starts with empty caches, and checks every kernel's output.
Needs `pip install kernel-executor cupy-cuda13x`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pyarrow import parquet

from benchmarks.gpu import open_context, replay_graphs_us
from benchmarks.tables import print_table
from sweep.kernels.launch import POINTERS, plan_launch
from sweep.kernels.program import source
from sweep.kernels.space_summary import kernels_for
from sweep.kernels.targets import target_for
from sweep.readers import read_files
from sweep.worker.runner import ProblemRunner

CONFIG = Path(__file__).with_name("kernel_tuner.yaml")


def read_entry():
    (entry,) = read_files([CONFIG]).entries.values()
    return entry


def run_kernel_tuner(arch, most, result_path):
    import cupy
    import kernel_tuner
    from kernel_tuner.backends.cupy import CupyFunctions

    # CuPy passes a structured host array by value, but Kernel Tuner would move it to the device.
    CupyFunctions.ready_argument_list = lambda _, arguments: [
        cupy.array(each) if each.shape and not each.dtype.names else each for each in arguments
    ]
    entry, target = read_entry(), target_for(arch)
    problem = entry.problem
    kernels = kernels_for(entry.spaces, problem, target, 0)[:most]
    plans = [plan_launch(kernel, problem, target) for kernel in kernels]
    assert len({bytes(plan.call) for plan in plans}) == 1
    steps = [plan.steps[0] for plan in plans]

    # As row-major arrays, the column-major operands are their transposes.
    rng = np.random.default_rng(0)
    a = rng.uniform(-1, 1, (problem.k, problem.m)).astype(np.float32)
    b = rng.uniform(-1, 1, (problem.n, problem.k)).astype(np.float32)
    arrays = {"a": a, "b": b, "d": np.zeros((problem.n, problem.m), np.float32)}
    call = np.frombuffer(bytes(plans[0].call), np.dtype(type(plans[0].call))).copy()
    results, _ = kernel_tuner.tune_kernel(
        "gemm",
        lambda chosen: source(kernels[chosen["kernel_number"]], problem, target),
        lambda chosen: steps[chosen["kernel_number"]].blocks,
        [*(arrays.get(name, np.uint64(0)) for name in POINTERS), call],
        {"kernel_number": list(range(len(steps))), "block_size_x": [64, 128, 256]},
        restrictions=[
            " or ".join(
                f"(block_size_x == {threads} and kernel_number in "
                f"{[number for number, step in enumerate(steps) if step.threads == threads]})"
                for threads in {step.threads for step in steps}
            )
        ],
        grid_div_x=[],
        smem_args={"size": lambda chosen: steps[chosen["kernel_number"]].dynamic_lds_bytes},
        answer=[*(b @ a if name == "d" else None for name in POINTERS), None],
        atol=2e-3,
        lang="CUPY",
        compiler_options=["-std=c++17"],
        quiet=True,
    )
    best = min(results, key=lambda result: result["time"])
    found = {"winner": kernels[best["kernel_number"]].name, "tried": len(results)}
    found["compile_s"] = sum(result["compile_time"] for result in results) / 1e3
    Path(result_path).write_text(json.dumps(found))


def timed_s(scratch, *arguments):
    caches = {name: f"{scratch}/{name}" for name in ("SWEEP_CACHE", "CUPY_CACHE_DIR")}
    started_s = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | caches | {"CUDA_CACHE_DISABLE": "1"},
        stdout=sys.stderr,
        check=True,
    )
    return time.monotonic() - started_s


def compare(scratch, most):
    context = open_context(["kernel"])
    options = ["run", CONFIG, "--provider", "kernel", "--validate", "all", "--search", "exhaustive"]
    options += ["--load", "burst"]  # as Kernel Tuner measures
    cold_s, warm_s = (
        timed_s(scratch, "sweep", *options, "-o", f"{scratch}/{name}") for name in ("cold", "warm")
    )
    (winner,) = parquet.read_table(f"{scratch}/cold/winners.parquet").to_pylist()
    print(f"gemm-sweep: {cold_s:.1f} s, and {warm_s:.1f} s with its code cached", flush=True)
    options = ["--most", most, "--only-kernel-tuner", context.runtime.device.arch, f"{scratch}/its"]
    their_s = timed_s(scratch, __spec__.name, *options)
    theirs = json.loads(Path(scratch, "its").read_text())

    entry = read_entry()
    runner = ProblemRunner(context, entry.problem, entry.timing, spaces=entry.spaces)
    keys = [f"kernel:{name}" for name in (winner["solution"], theirs["winner"])]
    times_us = replay_graphs_us(context.runtime, runner, set(keys), winner["time_us"], rounds=15)
    rest_s = their_s - theirs["compile_s"]
    rows = [
        ["gemm-sweep", winner["solutions_tried"], cold_s, warm_s, times_us[keys[0]]],
        ["Kernel Tuner", theirs["tried"], their_s, rest_s, times_us[keys[1]]],
    ]
    print_table(
        ["TaskExecutor", "Kernels", "Wall, s", "Without compiling, s", "Winner, re-timed, us"],
        [[name, tried, *(f"{each:,.1f}" for each in figures)] for name, tried, *figures in rows],
    )
    print(f"{their_s / cold_s:.1f}x on {len(os.sched_getaffinity(0))} cores, ", end="")
    print(f"and {rest_s / warm_s:.1f}x without compiling", *keys, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=10**6, help="cut Kernel Tuner's list short")
    parser.add_argument("--only-kernel-tuner", nargs=2, metavar=("ARCH", "RESULT"))
    given = parser.parse_args()
    if given.only_kernel_tuner:
        arch, result_path = given.only_kernel_tuner
        run_kernel_tuner(arch, given.most, result_path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare(scratch, given.most)


if __name__ == "__main__":
    main()
