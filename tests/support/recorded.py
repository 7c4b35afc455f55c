"""Runs recorded kernels in Triton's interpreter, and compiles them, in the test's own process."""

import json
from contextlib import closing

from sweep.app.compile import compile_workload
from sweep.core.options import Settings
from sweep.core.workload import Timing, WarmStart
from sweep.providers.loading import load_providers
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.support.engine import workload_of
from tests.support.scripted import Scripted

TIMING = Timing(rotating_bytes=0, workspace_bytes=2**24)
TOO_DEEP = "BLOCK_SIZE_M=16,BLOCK_SIZE_N=64,BLOCK_SIZE_K=256,GROUP_SIZE_M=1"


def on_cpu(name, **settings):
    runtime = CpuRuntime()
    return DeviceContext(runtime, load_providers([name], runtime), Settings((name,), **settings))


def with_scripted_times(name, time_us):
    """Has numpy compute in place of each config, and `time_us(problem, config)` time it."""
    context = on_cpu(name, max_trials=2, load="burst")
    clock = Scripted(context.runtime, seed=0)
    clock.time_us = lambda problem, solution: time_us(problem, solution.handle)
    context.providers[0].prepare = clock.prepare
    return context


def verdicts(context, problem, *wanted, unlisted=()):
    """Checks the default, the last solution whose name has each text, and the unlisted ones."""
    name = context.providers[-1].name
    warm_starts = tuple(WarmStart(each, name) for each in unlisted)
    with closing(ProblemRunner(context, problem, TIMING, warm_starts=warm_starts)) as runner:
        listed = [key for key in runner.candidates.listed if key.startswith(name)]
        keys = [key for key in [runner.candidates.default] if key in listed]
        keys += [[key for key in listed if text in key][-1] for text in wanted]
        keys += [f"{name}:{each}" for each in unlisted]
        runner.check(keys)
        return [tuple(runner.failures.get(key, ["ok"])) for key in keys]


def compiled(folder, arch, problems, **settings):
    """Returns the entries of the index that `sweep compile` writes."""
    progress = Progress(make_console(stderr=True, quiet=True))
    compile_workload(workload_of(*problems), arch, Settings(**settings), folder, progress)
    return json.loads((folder / "index.json").read_text())["kernels"]
