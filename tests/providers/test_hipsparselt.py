"""hipSPARSELt through the real hip-python, on the stand-in library."""

import os
from contextlib import closing
from functools import cache
from unittest.mock import patch

import pytest

from sweep.core.errors import Unsupported
from sweep.core.operands import Span
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.standin import fastest_index
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import shared
from tests.support.engine import sweep_inline, workload_of
from tests.support.sparse import TN, TO_PRUNE, assert_pruned_in_strips, small_rows, sparse

ROTATING = Timing(rotating_bytes=2**16, workspace_bytes=2**16)
CONFIGS = [f"hipsparselt:config={config}" for config in range(6)]


@cache
def providers():
    return load_providers(["hipsparselt", "hipblaslt"], hip_runtime())


def context(count=1):
    return DeviceContext(hip_runtime(), providers()[:count], Settings())


@on_standin()
@pytest.mark.parametrize("problem", TO_PRUNE, ids=str)
def test_the_device_prunes_in_strips(problem):
    assert_pruned_in_strips(hip_runtime(), problem)


@on_standin()
@pytest.mark.parametrize(
    "problem",
    [
        sparse(lda=35, ldb=70, ldc=33, ldd=40, alpha=-1.5, beta=0.5),
        sparse("bf16", **TN, trans_b="T", batch=3, stride_a=0),
        sparse(sparse="b", batch=2, stride_a=0, bias_type="f32", activation="relu"),
        sparse(sparse="b", trans_b="T", batch=2, stride_b=0, bias_type="f16", activation="gelu"),
        sparse("bf16", activation="clamp", clamp_high=1.5, alpha_vector=True),
        sparse(activation="sigmoid"),
        sparse("i8", **TN, beta=1),
        sparse("i8", into="i32", alpha=2),
        sparse("i8", into="bf16", alpha=0.25, bias_type="f32"),
        sparse("f8", into="f32"),
    ],
    ids=str,
)
def test_every_configuration_gives_the_pruned_product(problem):
    free_bytes = hip_runtime().free_bytes()
    with closing(ProblemRunner(context(), problem, ROTATING)) as runner:
        runner.check(runner.candidates.listed)
        assert (list(runner.candidates.listed), runner.failures) == (CONFIGS, {})
    assert hip_runtime().free_bytes() == free_bytes


@on_standin()
def test_every_copy_is_compressed_before_the_clock_starts():
    problem = sparse(size=(64, 8, 64))
    with closing(ProblemRunner(context(), problem, ROTATING)) as runner:
        copies = map(runner.buffers.operands, range(runner.buffers.copies))
        forms = [(each.compressed.address, each.compressed.layout.span_bytes) for each in copies]
        assert len({bytes(hip_runtime().read(Span(*form))) for form in forms}) == 1
        # A launch reads 5,120 compressed bytes and 1,024 of B, and writes 1,024.
        assert len(set(forms)) == -(-(2**16) // 7168)
        assert runner.time_us([(CONFIGS[0], 20)]) == pytest.approx([2.008], rel=1e-3)


@on_standin()
def test_a_configuration_that_compresses_differently_gets_its_own_form():
    with (
        patch.dict(os.environ, STANDIN_REVERSED_CONFIG="2,4"),
        closing(ProblemRunner(context(), sparse(), ROTATING)) as runner,
    ):
        runner.check(CONFIGS)
        assert not runner.failures
        assert runner.buffers.operands(0).compressed.layout.span_bytes == 2 * 2560


@on_standin()
def test_a_wrong_configuration_and_one_beyond_the_workspace_lose():
    with patch.dict(os.environ, STANDIN_WRONG_CONFIG="2"):
        swept = sweep_inline(context(), workload_of(sparse()))
    assert swept.result.winner == CONFIGS[0]
    assert swept.of("config=2")[-1].status == "wrong" and not swept.of("config=3")


@on_standin()
@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (
            sparse(size=(36, 48, 60)),
            "sparse f16 matrix A, M = 36 and K = 60 must be multiples of 8",
        ),
        (sparse("i8", (32, 24, 64), **TN), "dense i8 matrix B, N = 24 must be a multiple of 16"),
        (sparse(batch=2, stride_b=64), "stride_b = 64 must be 0 or at least 3072"),
        (sparse("f32"), "must be one of f16, bf16, i8, f8_fnuz, bf8_fnuz, and are f32"),
        (sparse(into="f32"), "f16 does not go with C f32, D f32 and compute type f32"),
        (sparse(activation="swish", scale_a="scalar"), "no activation swish; it has no scale_a"),
        (sparse(activation="clamp", clamp_low=-1), "a clamp must start at 0"),
        (sparse(bias_type="i32"), "no kernel fits on gfx942"),
    ],
    ids=str,
)
def test_a_refusal_names_its_rule_and_leaves_no_dense_winner(problem, reason):
    result = sweep_inline(context(2), workload_of(problem)).result
    assert result.winner is None and reason in result.reason


@on_standin()
def test_a_dense_problem_is_never_run_as_sparse():
    with pytest.raises(Unsupported, match="only 2:4 sparse"):
        providers()[0].solutions(sparse(sparse="none"), 0)


@on_standin()
def test_the_build_names_version_and_revision():
    assert providers()[0].build() == "205-standin"


def test_the_small_rows_of_the_spmm_sample_are_tuned_and_set_against_dense():
    workload = read_files([str(shared("samples/spmm_strided_batched_sizes.yaml"))])
    problems = small_rows(workload)
    assert len(problems) >= 3
    _tune(problems=problems)


@on_standin()
def _tune(problems):
    outcomes = sweep_inline(context(2), workload_of(*problems, timing=ROTATING)).outcomes
    for problem in problems:
        result = outcomes[problem.id]
        assert (result.winner, result.default, result.validated) == (
            CONFIGS[3],
            CONFIGS[0],
            True,
        )
        assert result.speedup == pytest.approx(1.25, rel=0.01)
        sizes = problem.m, problem.n, problem.k
        assert result.dense_index == fastest_index(*sizes, "f16", "NN", problem.batch, 2**16)
        assert result.speedup_over_dense == result.dense_time_us / result.time_us
