"""This module gives an MoE layer's GEMMs the arguments that vLLM's and SGLang's launchers take."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import is_fp8
from sweep.core.operands import Operands
from sweep.core.operations.moe import Routed
from sweep.core.problem import Problem
from sweep.jit.recording import current
from sweep.servers.stand_ins import for_server


def call_by_name(function: Callable[..., Any], known: dict[str, Any]) -> Any:
    """Calls a function with those arguments that it takes. Each release takes others."""
    names = _parameters(function)
    return function(**{name: value for name, value in known.items() if name in names})


@lru_cache(64)
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(signature(function).parameters)


def lookup_arguments(layer: Problem) -> dict[str, Any]:
    """Returns the arguments of `try_get_optimal_moe_config`."""
    return {
        "w1_shape": (layer.experts, 2 * layer.m, layer.k),
        "w2_shape": (layer.experts, layer.k, layer.m),
        "top_k": layer.top_k,
        "dtype": "fp8_w8a8" if is_fp8(layer.a_type) else None,
        "M": layer.n,
        "block_shape": [128, 128] if layer.blocks else None,
    }


def aligned(
    routed: Routed, tile: int, length: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    """Returns the pairs by expert in whole tiles, each tile's expert, and the places in use.

    A place with no pair holds the number of pairs, which the kernels mask out.
    """
    places = np.full(length, routed.pairs, np.int32)
    experts, used = np.full(-(-length // tile), -1, np.int32), 0
    for expert, pairs in enumerate(routed.pairs_by_expert()):
        tiles = -(-len(pairs) // tile)
        places[used * tile :][: len(pairs)], experts[used:][:tiles] = pairs, expert
        used += tiles
    return places, experts, np.array([used * tile], np.int32)


def sorted_assignment(layer: Problem, tile: int, experts: int) -> dict[str, Any]:
    """Returns what `moe_align_block_size` would, given room for this many experts."""
    routed, recording = layer.parts[0].operation, current()
    assert isinstance(routed, Routed) and recording
    length = routed.pairs + experts * (tile - 1)
    length = min(routed.pairs * tile, length) if routed.pairs < experts else length
    lengths = {"sorted_token_ids": length, "expert_ids": -(-length // tile)}
    lengths["num_tokens_post_padded"] = 1

    def maker(position: int) -> Callable[[], NDArray[np.int32]]:
        return lambda: aligned(routed, tile, length)[position]

    return {
        name: recording.table((name, tile, length), size, maker(position))
        for position, (name, size) in enumerate(lengths.items())
    }


def gemm_arguments(layer: Problem, operands: Operands) -> Iterator[dict[str, Any]]:
    """Yields the launcher's arguments for each GEMM, without the assignment and the config."""
    import triton.language as tl

    for part, own in zip(layer.parts, operands.members, strict=True):
        assert own.topk_ids and own.topk_weights
        x_scale, w_scale = (each and each.tensor() for each in (own.scale_b, own.scale_a))
        if x_scale and w_scale:
            x_scale = x_scale.mT[0] if layer.blocks else x_scale.view(1)
            w_scale = w_scale if layer.blocks else w_scale.view(layer.experts)
        is_down = part.projection == "down"
        yield {
            "A": for_server(own.b.tensor().mT[0], x_scale),
            "B": own.a.tensor().mT,
            "C": own.d.tensor().mT.view(layer.n, layer.top_k, part.m),
            "A_scale": x_scale,
            "B_scale": w_scale,
            "topk_ids": own.topk_ids.tensor().mT[0],
            "topk_weights": own.topk_weights.tensor().mT[0],
            "mul_routed_weight": is_down,
            "top_k": 1 if is_down else layer.top_k,
            "compute_type": tl.bfloat16 if layer.d_type == "bf16" else tl.float16,
            "use_fp8_w8a8": is_fp8(layer.a_type),
            "block_shape": [128, 128] if layer.blocks else None,
            **dict.fromkeys(("bias", "B_zp")),
            **dict.fromkeys(("use_int8_w8a8", "use_int8_w8a16", "use_int4_w4a16"), False),
            **dict.fromkeys(("per_channel_quant", "filter_expert"), False),
        }
