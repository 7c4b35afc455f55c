"""Triton's kernels and the examples of `--kernel` on a real GPU. Skipped where there is none."""

from dataclasses import replace
from importlib.util import find_spec

import pytest

from sweep import Problem
from sweep.jit.kernel_file import KernelFile
from sweep.providers.loading import load_providers
from sweep.providers.user_kernels import start_user_kernels
from sweep.servers.layers import BLOCK_FP8, FP8, FP8_BY_ROW, HALF, MXFP4, layer
from tests.jit.test_gemm import EPILOGUE
from tests.jit.test_user_kernels import EXAMPLES
from tests.support.recorded import TOO_DEEP, verdicts
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)
from tests.test_real_gpu_types import context  # noqa: F401 (a fixture)

pytestmark = pytest.mark.gpu
DENSE = layer(576, 24, 1024, BLOCK_FP8)


@pytest.fixture
def with_provider(context):  # noqa: F811
    def start(name):
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
        return replace(context, providers=load_providers([name], context.runtime))

    return start


@pytest.mark.parametrize(
    "problem",
    [
        *(layer(576, 24, 4096, each) for each in (HALF, FP8_BY_ROW, BLOCK_FP8, MXFP4)),
        Problem.create(33, 20, 260, "f16", **EPILOGUE),
    ],
    ids=str,
)
def test_the_built_in_gemm_is_right(with_provider, problem):
    # On Hopper, the last config with each text loads through TMA where it can.
    shapes = (
        f"BLOCK_SIZE_M=32,BLOCK_SIZE_N=32,BLOCK_SIZE_K=128,GROUP_SIZE_M=1,SPLIT_K={n},"
        for n in (1, 2)
    )
    assert verdicts(with_provider("triton"), problem, *shapes) == [("ok",)] * 3


@pytest.mark.parametrize("server", ["vllm", "sglang"])
@pytest.mark.parametrize("precision", [HALF, FP8, BLOCK_FP8])
@pytest.mark.parametrize("tokens", [1, 70])
def test_a_servers_moe_kernel_is_right(with_provider, server, precision, tokens):
    problem = layer(256, tokens, 512, precision, experts=12, top_k=2)
    wanted = "BLOCK_SIZE_M=32,BLOCK_SIZE_N=64,"
    assert verdicts(with_provider(server), problem, wanted) == [("ok",)] * 2


def test_too_deep_a_step_of_vllms_dense_kernel_is_caught(with_provider):
    default, deep = verdicts(with_provider("vllm"), DENSE, unlisted=[TOO_DEEP])
    assert (default, deep[0]) == (("ok",), "wrong")


@pytest.mark.parametrize(
    ("name", "dtype", "config"),
    [("triton", "f16", "TILE_N=64"), ("hip", "f32", "columns=4"), ("torch", "bf16", "pieces=2")],
)
def test_an_example_is_right(context, name, dtype, config):  # noqa: F811
    if name == "torch":
        pytest.importorskip("torch")
    added = start_user_kernels(
        [KernelFile.read(str(EXAMPLES / f"{name}_gemm.py"))], context.runtime
    )
    problem = Problem.create(256, 128, 192, dtype)
    assert set(verdicts(replace(context, providers=added), problem, config)) == {("ok",)}
