"""Kernels built a minute, beside Tensile alone: python -m benchmarks.tensile_build CHECKOUT CONFIG

Both build every fork of the config for gfx942, on all cores. No GPU is needed.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.tables import print_table
from sweep.app.actors import connection
from sweep.app.inputs import draft_workload
from sweep.app.tensile import open_builds
from sweep.compiler.compiler import usable_cores
from sweep.core.options import RunOptions, Settings
from sweep.messages import Setup
from sweep.providers.tensile_forks import fork_grid
from sweep.runtimes.base import Device
from sweep.schedule.compile_queue import CompileQueue
from sweep.store.files import Files
from sweep.tensile.build import Fork
from sweep.tensile.builder import generate_command
from sweep.tensile.discovery import open_checkout
from sweep.tensile.yaml_data import load_yaml

DEVICE = Device("hip", "MI300X", "gfx942", 304, 2**37)


def requests_of(workload, checkout):
    (listed,) = workload.spaces
    grid = fork_grid(listed.space, listed.sample_problem, checkout, DEVICE)
    return {each.name: grid.names.request(listed.sample_problem, each, each.name) for each in grid}


def alone(checkout, requests, scratch):
    """One `Tensile` for all the forks, with its own pool of processes. It times nothing."""
    forks = [Fork.unpack(each.write()) for each in requests.values()]
    usual = {"CpuThreads": usable_cores(), "GenerateSourcesAndExit": False}
    command = generate_command(checkout, DEVICE.arch, forks, scratch, usual)
    if "--asm-cache" in command:
        del command[command.index("--asm-cache") :]
    started_s = time.perf_counter()
    subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    took_s = time.perf_counter() - started_s
    (path,) = scratch.glob("out/1_*/*/Data/00_Final.yaml")
    return sum("ProblemType" in each for each in load_yaml(path.read_text(), "").data), took_s


def through_ray(checkout, workload, requests, run):
    """From opening the cache until every fork is stored, with the start of the actor."""
    from sweep.app.actors import compile_pool

    started_s = time.perf_counter()
    queue = CompileQueue(open_builds(Files(str(run)), checkout, workload))
    pool = compile_pool.CompilePool(
        queue, {}, print, True, Setup("hip", Settings(), checkout=checkout)
    )
    queue.hold("job", requests, requests.get)
    while queue.waiting:
        pool.dispatch()
        time.sleep(0.05)
        pool.collect()
    took_s = time.perf_counter() - started_s
    pool.close()
    builds = queue.builds.builds_of(DEVICE.arch, requests)
    print(queue.builds.describe())
    return sum(len(each.indexes) for each in builds), took_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("config")
    options = parser.parse_args()
    checkout = open_checkout(options.checkout)
    workload = draft_workload([options.config], RunOptions(tensile=options.checkout))
    requests, figures = requests_of(workload, checkout), {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SWEEP_CACHE"], scratch = f"{folder}/cache", Path(folder)
        figures[f"{checkout.generator.title} alone"] = alone(checkout, requests, scratch)
        with connection.embedded_ray(1, []):
            for name in "gemm-sweep", "gemm-sweep again":
                figures[name] = through_ray(checkout, workload, requests, scratch / name)
    print(f"{checkout.identity}, {len(requests):,} forks, {usable_cores()} cores")
    rows = [[name, n, f"{s:.1f}", f"{60 * n / s:,.0f}"] for name, (n, s) in figures.items()]
    print_table(["Builder", "Solutions", "Seconds", "A minute"], rows)


if __name__ == "__main__":
    main()
