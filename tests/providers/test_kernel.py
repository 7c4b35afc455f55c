"""The kernel provider in one process: on the stand-in GPU, and as numpy's blockings."""

import gc
import math
import zlib
from dataclasses import replace

import pytest

from sweep.app.inputs import load_workload
from sweep.compiler.code import CompiledCode, Resources
from sweep.compiler.store import CodeStore
from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import Forks
from sweep.core.options import RunOptions, Settings
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Layer, LayerSequence, Timing, Workload
from sweep.messages import Setup
from sweep.providers import modules
from sweep.providers.loading import load_providers
from sweep.providers.tile_blocks import blockings
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.candidates import CandidateSet
from sweep.worker.context import DeviceContext
from sweep.worker.process import _builds
from sweep.worker.runner import ProblemRunner
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import shared
from tests.support.engine import sweep_inline

PROBLEM = Problem.create(40, 36, 64, beta=1)
TIMING = Timing(cold=1, hot=1, rotating_bytes=0, workspace_bytes=MIB)
standin = on_standin()


def forks(**changes):
    given = {"WorkGroup": [(8, 8, 1)], "ThreadTile": [(2, 2)], "DepthU": [8]} | changes
    return (Forks(tuple(tuple(((name, v),) for v in values) for name, values in given.items())),)


SPLITS = forks(GlobalSplitU=[1, 2, 4])  # of two sources


def context_of(*names, runtime=None):
    runtime = runtime or hip_runtime()
    return DeviceContext(runtime, load_providers(names, runtime), Settings(providers=names))


def workload_with(spaces):
    workload = Workload()
    workload.add(PROBLEM, TIMING, spaces=spaces)
    workload.sequences.append(LayerSequence("pass", (Layer("only", PROBLEM),), TIMING))
    return workload


@standin
def test_a_worker_compiles_for_itself_beside_the_vendor():
    workload = workload_with(SPLITS)
    swept = sweep_inline(context_of(), workload)
    result, times = swept.outcomes[PROBLEM.id], swept.outcomes[workload.sequences[0].id]
    assert result.default.startswith("hipblaslt:") and result.validated
    assert result.winner.startswith("kernel:MT16x16x8") and "_GSU1_" in result.winner
    ours = [trial for trial in swept.trials if trial.key.startswith("kernel:")]
    assert {trial.status for trial in ours} == {"ok"}
    assert len({trial.key for trial in ours if trial.validated}) == 3
    assert times.layers[0].tuned_solution == result.winner and times.tuned_time_us


@standin
def test_what_failed_or_spills_is_never_launched():
    runner = ProblemRunner(context_of(), PROBLEM, TIMING, spaces=SPLITS)
    requests = runner.candidates.space().requests
    whole, split, _ = requests.values()
    spilling = CompiledCode("split", zlib.compress(b""), {"gemm": Resources(512, 0, 48, 40)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hip_runtime(), "codes", codes := CodeStore())  # others share the runtime
        codes.add({whole: CompiledCode("whole", failure="it crashed"), split: spilling})
        runner.check([next(iter(requests))])
        runner.load(requests)
    runner.close()
    spills = "unsupported", "it spills 40 bytes per thread beyond its 512 registers"
    assert list(runner.failures.values()) == [("compile_failed", "it crashed"), spills, spills]


@standin
def test_modules_are_shared_and_unloaded_only_once_unused():
    (kernels,), events = load_providers(["kernel"], runtime := hip_runtime()), []
    load, unload = runtime.load, runtime.unload
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modules, "_MOST_UNUSED", 0)
        patch.setattr(runtime, "load", lambda code: events.append("load") or load(code))
        patch.setattr(runtime, "unload", lambda module: events.append("unload") or unload(module))
        launches = [
            kernels.prepare(PROBLEM, s) for s in kernels.solutions_in_spaces(PROBLEM, SPLITS, MIB)
        ]
        del launches[:2]
        gc.collect()
        kernels.release(PROBLEM)
    assert events == ["load", "load", "unload"]


@standin
def test_a_gpu_that_the_kernel_does_not_know_leaves_the_vendor_alone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hip_runtime(), "device", replace(hip_runtime().device, arch="gfx90a"))
        context = context_of()
        assert list(_builds(context, Setup("hip", Settings()))) == ["hipblaslt"]
        plain, forked = (
            CandidateSet(context.providers, PROBLEM, MIB, (), spaces=s) for s in ((), SPLITS)
        )
    assert plain.listed.keys() == forked.listed.keys() and not forked.needs_search
    assert not plain.notices and "do not race: the kernel is written for" in forked.notices[0]


@standin
def test_neither_denied_solutions_nor_another_gpus_fp8_call_the_kernels_in():
    with pytest.raises(Unsupported, match=r"\(hipblaslt: no solution fits on gfx942\)"):
        CandidateSet(context_of().providers, Problem.create(8, 8, 64, "f8_ocp"), MIB, ())
    with pytest.raises(Unsupported, match="hipblaslt: all are denied"):
        CandidateSet(context_of().providers, PROBLEM, MIB, ["hipblaslt:*"])


@pytest.mark.parametrize("names", [(), ("kernel",)])
def test_on_the_cpu_macro_tiles_race_as_blockings(names):
    spaces = forks(ThreadTile=[(2, 2), (4, 2)], WorkGroupMapping=[1, 8])
    swept = sweep_inline(context_of(*names, runtime=CpuRuntime()), workload_with(spaces))
    provider = names[0] if names else "numpy"
    assert {trial.key for trial in swept.trials if trial.validated} == {
        f"{provider}:{name}" for name in ("matmul", "blocked_16x16x8", "blocked_32x16x8")
    }


def test_a_tile_keeps_its_shape_as_it_grows_and_equal_blockings_merge():
    tiles = {(128, 64, 32), (256, 128, 64), (4096, 4096, 4096)}
    assert blockings(Problem.create(4096, 4096, 4096), tiles) == [(1024, 512, 256)]


def test_gekos_thousands_of_kernels_become_a_few_blockings():
    (numpy,), counts = load_providers([], CpuRuntime()), {}
    for problem, entry in load_workload(
        [shared("samples/geko.yaml")], RunOptions()
    ).entries.items():
        _, *blocked = numpy.solutions_in_spaces(problem, entry.spaces, entry.timing.workspace_bytes)
        counts[problem.m] = len(blocked)
        for solution in blocked:
            assert math.prod(-(-problem.m // extent) for extent in solution.handle) <= 1024
    assert counts == {1024: 24, 4096: 7}
