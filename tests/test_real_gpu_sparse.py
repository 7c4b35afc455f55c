"""Sparse problems on a real GPU. Skipped where there is none. Run with -s to see the findings."""

import random
from collections import Counter
from contextlib import closing
from ctypes import c_void_p
from dataclasses import replace

import pytest

from sweep.core.errors import Unsupported
from sweep.core.operands import Span
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.providers.sparse_lt import check
from sweep.readers import read_files
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.support.command import shared
from tests.support.engine import sweep_inline, workload_of
from tests.support.sparse import TN, TO_PRUNE, assert_pruned_in_strips, sparse
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)

DENSE_VENDORS, SPARSE_VENDORS = ("hipblaslt", "cublaslt"), ("hipsparselt", "cusparselt")

pytestmark = pytest.mark.gpu
SIZE, UNROTATED = (256, 128, 512), Timing(rotating_bytes=0)
IN_BOTH_LIBRARIES = [
    sparse("f16", SIZE),
    sparse("f16", (16, 16, 16)),
    sparse("f16", SIZE, trans_b="T", lda=272, ldb=136, ldc=264, ldd=264, alpha=-1.5, beta=0.5),
    sparse("bf16", SIZE, **TN, trans_b="T", batch=3),
    sparse("bf16", SIZE, batch=3, stride_a=0),
    sparse("f16", SIZE, batch=3, stride_b=0),
    sparse("f16", SIZE, sparse="b", activation="relu"),
    sparse("bf16", SIZE, sparse="b", trans_b="T", batch=2, stride_b=0),
    sparse("bf16", SIZE, bias_type="bf16"),
    sparse("f16", SIZE, activation="clamp", clamp_high=6),
    sparse("bf16", (128, 64, 16384), **TN),
    sparse("i8", SIZE, **TN, beta=1),
    sparse("i8", SIZE, "f16", **TN, alpha=0.25),
]
DEEP_FP8 = sparse("f8", (128, 64, 8192), "f32", **TN)
IN_SOME = [
    sparse("f16", SIZE, sparse="b", bias_type="f16"),
    sparse("i8", SIZE, "i32", **TN, alpha=2, beta=-1),
    sparse("i8", SIZE, **TN, bias_type="f32", activation="gelu"),
    sparse("i8", SIZE, **TN, alpha_vector=True),
    sparse("i8", SIZE, "bf16", **TN, bias_type="bf16"),
    sparse("f16", SIZE, compute_type="f16"),
    sparse("f16", SIZE, alpha_vector=True),
    sparse("f16", SIZE, **TN),  # it has more configurations than NN
    sparse("f16", SIZE, activation="gelu"),
    sparse("f16", SIZE, batch=2, stride_c=0, beta=1),
    sparse("f16", SIZE, batch=2, stride_b=65537),
    sparse("f8", SIZE, "f32", **TN),
    DEEP_FP8,
    sparse("f8", SIZE, "bf16", **TN, bias_type="bf16", activation="gelu"),
    sparse("bf8", SIZE, "f16", **TN, beta=1),
    sparse("f8", SIZE, **TN, c_type="bf16"),
]


@pytest.fixture(scope="module")
def context(request):
    """The sparse library first, and a sample of the dense one's thousands."""
    device = request.getfixturevalue("runtime")
    found = {each.name: each for each in load_providers([], device, optional=SPARSE_VENDORS)}
    own, dense = (
        next(found[name] for name in names if name in found)
        for names in (SPARSE_VENDORS, DENSE_VENDORS)
    )
    listed = dense.solutions

    def sampled(problem, workspace_bytes):
        every = list(listed(problem, workspace_bytes))
        return every[:8] + random.Random(0).sample(every[8:], min(len(every[8:]), 40))

    dense.solutions = sampled
    print(f"\n{own.name} {own.build()} on {device.device.model}")
    return DeviceContext(device, [own, dense], Settings())


def alone(context):
    return replace(context, providers=context.providers[:1])


@pytest.mark.parametrize("problem", TO_PRUNE, ids=str)
def test_the_device_prunes_in_strips(context, problem):
    assert_pruned_in_strips(context.runtime, problem)


@pytest.mark.parametrize("problem", IN_BOTH_LIBRARIES + IN_SOME, ids=str)
def test_every_configuration_gives_the_pruned_product(context, problem):
    print(f"\n{problem}:", end=" ", flush=True)
    try:
        runner = ProblemRunner(alone(context), problem, UNROTATED)
    except Unsupported as refusal:
        assert problem in IN_SOME, refusal
        pytest.skip(str(refusal))
    with closing(runner):
        keys, compressed = list(runner.candidates.listed), runner.buffers.operands(0).compressed
        print(f"{len(keys)} solutions, {compressed.layout.rows} B compressed,", end=" ", flush=True)
        runner.check(keys)
        print(f"worst passing error {runner.validator.worst_passing_error:.2f}", flush=True)
        for (status, reason), count in Counter(runner.failures.values()).most_common(3):
            example = next(key for key, each in runner.failures.items() if each.reason == reason)
            print(f"  {count} {status}, as {example}: {reason}")
        statuses = Counter(each.status for each in runner.failures.values())
        assert runner.candidates.default in runner.working(keys)
        assert set(statuses) <= {"unsupported", "wrong"}, statuses
        share = 1 / 2 if problem == DEEP_FP8 else 0  # docs/operations.md describes that fault
        assert statuses["wrong"] <= share * len(keys)


@pytest.mark.parametrize("problem", IN_BOTH_LIBRARIES[2:8], ids=str)
def test_the_library_accepts_our_pruning_and_not_the_lack_of_it(context, problem):
    provider, gpu = context.providers[0], context.runtime
    prefix = {"cusparselt": "cusparseLt", "hipsparselt": "hipsparseLt"}[provider.name]
    prune_check = getattr(provider._library, f"{prefix}SpMMAPruneCheck")
    with closing(ProblemRunner(alone(context), problem, UNROTATED)) as runner:
        operands, descriptor = (
            runner.buffers.operands(0),
            provider._matmul(runner.problem).descriptor,
        )
        matrix, flag = getattr(operands, problem.sparse), Span(operands.workspace.address, 4)

        def is_refused():
            gpu.set_bytes(flag, 0)
            arguments = provider._handle, descriptor, matrix.address, flag.address, gpu.stream
            check(prune_check(*map(c_void_p, arguments)))
            return gpu.read(flag).any()

        assert not is_refused()
        gpu.arithmetic.fill(matrix, 1, 0)
        assert is_refused()


@pytest.mark.parametrize(
    "problem",
    [
        sparse("f16", (784, 128, 512), batch=2, stride_b=0),
        sparse("f16", (4096, 4096, 4096), **TN),
        sparse("i8", (4096, 4096, 4096), **TN),
    ],
    ids=str,
)
def test_a_race_ends_with_a_sparse_winner_and_a_dense_comparison(context, problem):
    swept = sweep_inline(context, workload_of(problem, timing=Timing()))
    result = swept.result
    print(f"\n{problem}: {result}\n  {Counter(t.status for t in swept.trials)} {swept.notices}")
    assert result.validated and result.winner.startswith(SPARSE_VENDORS)
    assert result.dense.startswith(DENSE_VENDORS) and result.speedup_over_dense > 0


def test_each_row_of_the_spmm_sample_is_right_or_explained(context):
    workload = read_files([str(shared("samples/spmm_strided_batched_sizes.yaml"))])
    faults, right = [], 0
    for problem in workload.entries:
        try:
            with closing(ProblemRunner(alone(context), problem, UNROTATED)) as runner:
                runner.check([runner.candidates.default])
                faults += [f"{problem}: {failure}" for failure in runner.failures.values()]
                right += not runner.failures
        except Unsupported as refusal:
            print(f"\n{problem}: {refusal}")
            faults += [f"{problem}: {refusal}"] * (" must be " not in str(refusal))
    print(f"\n{right} of {len(workload.entries)} rows are right")
    assert right and not faults
