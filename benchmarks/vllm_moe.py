"""A block-fp8 MoE layer in PyTorch, which vLLM's own launcher runs through Triton's JIT.

Only vLLM's source is needed. Sorting the tokens, quantising them and the activation take its
compiled extensions, so a layer here is its two GEMMs. TRITON_INTERPRET=1 runs it on the CPU.
"""

import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import torch
import triton.language as tl

import sweep
from sweep.servers.partial_import import PartialPackage
from sweep.servers.registry import server_for
from sweep.servers.stand_ins import COMMON

BLOCK = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _arch_and_name():
    if DEVICE == "cpu":
        return "gfx950", "cpu"
    gpu = torch.cuda.get_device_properties(0)
    arch = gpu.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{gpu.major}{gpu.minor}"
    return arch, gpu.name


ARCH, DEVICE_NAME = _arch_and_name()
FP8 = torch.float8_e4m3fnuz if ARCH == "gfx942" else torch.float8_e4m3fn


def installed():
    return Path(find_spec("vllm").origin).parent


def package(root, **stand_ins):
    """Returns vLLM. Its log goes to standard output, so that `sweep ab` sees which file it read."""

    def log(message, *values, **_):
        print(message % values)

    logger = SimpleNamespace(info=log, info_once=log, warning=log, warning_once=log)
    names = server_for("vllm", ARCH, DEVICE_NAME).stand_ins() | {"torch": torch, "logger": logger}
    return PartialPackage(root, COMMON | names | stand_ins)


@cache
def fused_moe():
    return package(installed()).module("vllm.model_executor.layers.fused_moe.fused_moe")


def moe_problems(source, **options):
    planned = sweep.plan(source, **options).problems
    found = [each for each in planned if each.problem.experts and each.problem.blocks]
    if not found:
        raise SystemExit(f"{source} has no MoE layer in block-scaled fp8")
    return found


def random_fp8(*shape, rows_per_scale):
    *leading, rows, columns = shape
    scales = torch.rand(*leading, -(-rows // rows_per_scale), -(-columns // BLOCK), device=DEVICE)
    return torch.randn(shape, dtype=torch.float16, device=DEVICE).to(FP8), scales


def _weight_shapes(problem):
    return (problem.experts, 2 * problem.m, problem.k), (problem.experts, problem.k, problem.m)


def random_weights(problem):
    return [random_fp8(*shape, rows_per_scale=BLOCK) for shape in _weight_shapes(problem)]


def looked_up(problem):
    return fused_moe().try_get_optimal_moe_config(
        *_weight_shapes(problem), problem.top_k, "fp8_w8a8", problem.n, block_shape=[BLOCK, BLOCK]
    )


def _assignment(chosen, experts, tile):
    """Returns the pairs of a token and an expert in whole tiles, as vLLM sorts them.

    This does not call `sweep.servers.moe.aligned`, so that a fault there cannot hide here too.
    """
    pairs, chosen = chosen.numel(), chosen.flatten()
    if 4 * pairs <= experts:
        return None, chosen.int(), torch.tensor([pairs * tile], dtype=torch.int32, device=DEVICE)
    length = pairs + experts * (tile - 1)
    length = min(length, pairs * tile) if pairs < experts else length
    counts = torch.bincount(chosen, minlength=experts)
    padded = (counts + tile - 1) // tile * tile
    owner, order = chosen.sort(stable=True)
    padding = padded - counts
    at = torch.arange(pairs, device=DEVICE) + (padding.cumsum(0) - padding)[owner]
    places = torch.full((length,), pairs, device=DEVICE).index_put((at,), order)
    owners = torch.full((-(-length // tile),), -1, device=DEVICE).index_put((at // tile,), owner)
    return places.int(), owners.int(), padded.sum().reshape(1).int()


class Layer:
    """A Layer has random tokens that are routed at random. Calling it launches both GEMMs."""

    def __init__(self, problem, weights, config):
        tokens, top_k = problem.n, problem.top_k
        scores = torch.randn(tokens, problem.experts, device=DEVICE).softmax(-1)
        self.shares, self.chosen = scores.topk(top_k)
        self.weights, self._config = weights, config
        self._assignment = _assignment(self.chosen, problem.experts, config["BLOCK_SIZE_M"])
        shapes = (tokens, problem.k), (tokens * top_k, problem.m)
        self.inputs = [random_fp8(*shape, rows_per_scale=1) for shape in shapes]
        self.outputs = [
            torch.empty(tokens, top_k, each.shape[1], dtype=torch.bfloat16, device=DEVICE)
            for each, _ in weights
        ]

    def __call__(self):
        for is_down in False, True:
            (x, x_scales), (w, w_scales) = self.inputs[is_down], self.weights[is_down]
            fused_moe().invoke_fused_moe_triton_kernel(
                *(x, w, self.outputs[is_down], x_scales, w_scales, self.shares, *self._assignment),
                mul_routed_weight=is_down,
                top_k=1 if is_down else self.chosen.shape[1],
                config=self._config,
                compute_type=tl.bfloat16,
                use_fp8_w8a8=True,
                use_int8_w8a8=False,
                use_int8_w8a16=False,
                use_int4_w4a16=False,
                per_channel_quant=False,
                block_shape=[BLOCK, BLOCK],
            )


def replayable(layers):
    """Compiles the layers' kernels, and returns a function that runs them all as one graph."""

    def run():
        for layer in layers:
            layer()

    run()
    if DEVICE == "cpu":
        return run
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return graph.replay


def elapsed_s(run):
    wait = getattr(torch, DEVICE).synchronize
    wait()
    started_s = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - started_s
