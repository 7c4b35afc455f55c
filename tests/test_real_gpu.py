"""What only a real GPU can show. Skipped where there is none."""

import random

import pytest

from sweep.core.errors import SweepError
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.runtimes import runtime_class
from sweep.runtimes.discovery import find_devices
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.support.command import rows, shared, sweep
from tests.support.engine import sweep_inline, workload_of
from tests.support.gpu_faults import Wrong

pytestmark = pytest.mark.gpu
TN = {"trans_a": "T"}


@pytest.fixture(scope="module", autouse=True)
def runtime():
    try:
        name, _ = find_devices("auto")
    except SweepError as error:
        pytest.skip(str(error))
    if name == "cpu":
        pytest.skip("there is no GPU")
    return runtime_class(name)()


@pytest.mark.parametrize(
    "problem",
    [
        Problem.create(300, 200, 100, "f32", trans_b="T", alpha=-1.5, beta=0.5),
        Problem.create(256, 256, 32768, "f32"),
        Problem.create(256, 192, 4096, "f32", compute_type="xf32", **TN),
        Problem.create(130, 70, 333, "f64", trans_a="T", trans_b="T", beta=2),
        Problem.create(264, 136, 520, "f16", lda=272, ldb=528, ldc=280, ldd=280, beta=1),
        Problem.create(256, 128, 1024, "f16", bias_type="f16", activation="gelu"),
        Problem.create(256, 128, 512, "bf16", bias_type="bf16", activation="relu", **TN),
        Problem.create(128, 64, 65536, "bf16", **TN),
        Problem.create(128, 64, 65536, "f16", c_type="f32", d_type="f32", **TN),
        Problem.create(64, 96, 128, "bf16", batch=7, stride_a=0),
        Problem.create(256, 128, 8192, "f8", c_type="bf16", d_type="bf16", **TN),
        Problem.create(256, 128, 2048, "f8", b_type="bf8", c_type="f32", d_type="f32", **TN),
    ],
    ids=str,
)
def test_the_vendors_solutions_pass_validation(runtime, problem):
    context = DeviceContext(runtime, load_providers([], runtime), Settings())
    runner = ProblemRunner(context, problem, Timing(rotating_bytes=0))
    keys = list(runner.candidates.listed)
    runner.check([runner.candidates.default, *random.Random(0).sample(keys, min(len(keys), 100))])
    print(f"{len(keys)} solutions, {runner.validator.worst_passing_error:.2f} of the tolerance")
    runner.close()
    assert not {key: why for key, why in runner.failures.items() if why.status != "unsupported"}
    assert runner.candidates.default not in runner.failures


def test_wrong_solutions_lose(runtime):
    context = DeviceContext(runtime, [Wrong(runtime)], Settings())
    swept = sweep_inline(context, workload_of(Problem.create(512, 257, 1024, "f16", **TN)))
    wrong = {trial.key for trial in swept.trials if trial.status == "wrong"}
    assert wrong == {f"faulty:{name}" for name in Wrong.faults}
    assert swept.result.winner == swept.result.default


def test_a_trap_and_an_overrun_are_named_and_the_sweep_finishes(tmp_path):
    done = sweep(
        *("run", "--size", "512x512x512", "--dtype", "f16", "-o", tmp_path),
        *("--provider", "tests.support.gpu_faults:Faulty", "--launch-timeout", "1s"),
    )
    print(done.stderr, done.stdout)
    failed = {r["solution"]: r["status"] for r in rows(tmp_path, "results") if r["status"] != "ok"}
    assert failed == {"traps": "crashed", "overruns": "timed_out"}
    assert "traps is out" in done.stderr and "overruns is out" in done.stderr
    assert rows(tmp_path, "winners")[0]["validated"]


def test_real_workloads_get_validated_winners(tmp_path):
    inputs = "samples/rocblas_bench.sh", "corpus/hipblaslt_bench/Qwen3-32B_hipblaslt.log"
    done = sweep("run", *map(shared, inputs), "-o", tmp_path)
    print(done.stderr, done.stdout)
    winners = rows(tmp_path, "winners")
    assert (len(winners), sum(row["calls"] for row in winners)) == (4 + 13, 4 + 65)
    assert all(row["validated"] and row["speedup"] >= 1 for row in winners)
