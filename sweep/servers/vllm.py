"""This module runs vLLM's dense block-fp8 kernel and its fused MoE kernel."""

from collections.abc import Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.program import Config
from sweep.jit.recording import current
from sweep.servers.block_fp8 import BlockFp8Server
from sweep.servers.moe import call_by_name, gemm_arguments, lookup_arguments, sorted_assignment
from sweep.servers.stand_ins import constant

_LAYERS = "vllm.model_executor.layers"
_DENSE, _MOE = (f"{_LAYERS}.quantization.utils.fp8_utils",), (f"{_LAYERS}.fused_moe.fused_moe",)
_MOE_LAUNCHERS = "invoke_fused_moe_triton_kernel", "invoke_fused_moe_kernel"  # the newer first
_SPARSITY_FOR_UNSORTED = 4  # with this many experts for each pair, vLLM does not sort the pairs


class Vllm(BlockFp8Server):
    """Vllm is the program made of vLLM's kernels."""

    title, package, distribution, known_version = "vLLM", "vllm", "vllm", "0.36.0"
    dense_launcher = "w8a8_triton_block_scaled_mm"
    locations: Mapping[str, tuple[str, ...]] = {  # type: ignore[misc]
        **dict.fromkeys((dense_launcher, "get_w8a8_block_fp8_configs"), _DENSE),
        **dict.fromkeys((*_MOE_LAUNCHERS, "try_get_optimal_moe_config"), _MOE),
    }

    def stand_ins(self) -> Mapping[str, Any]:
        is_amd, own = self.arch.startswith("gfx"), self.capability

        def as_number(wanted: Any) -> int:
            return int(wanted if isinstance(wanted, int) else 10 * wanted[0] + wanted[1])

        platform = SimpleNamespace(
            is_rocm=constant(is_amd),
            is_cuda=constant(not is_amd),
            is_cuda_alike=constant(True),
            **dict.fromkeys(("is_xpu", "is_cpu", "is_integrated_gpu"), constant(False)),
            is_fp8_fnuz=constant(self.arch == "gfx942"),
            get_device_name=constant(self.device_name),
            is_device_capability=lambda wanted, *_: own == as_number(wanted),
            has_device_capability=lambda wanted, *_: own >= as_number(wanted),
            is_device_capability_family=lambda wanted, *_: own // 10 == wanted // 10,
        )
        return {
            "current_platform": platform,
            "_GCN_ARCH": self.arch,
            "triton": import_module("triton"),
            "tl": import_module("triton.language"),
            "set_triton_allocator": constant(None),
        }

    def _moe_default(self, layer: Problem) -> Config:
        lookup = self.installed.function("try_get_optimal_moe_config")
        config = call_by_name(lookup, lookup_arguments(layer))
        return {key: value for key, value in config.items() if key != "SPLIT_K"}  # always 1

    def _launch_moe(self, layer: Problem, operands: Operands, config: Config) -> None:
        try:
            launcher = self.installed.function(_MOE_LAUNCHERS[0])
        except LookupError:
            launcher = self.installed.function(_MOE_LAUNCHERS[1])
        tile, pairs, recording = config["BLOCK_SIZE_M"], layer.n * layer.top_k, current()
        assert recording and operands.topk_ids
        kernel = self.installed.module(_MOE[0]).fused_moe_kernel
        is_sparse = pairs * _SPARSITY_FOR_UNSORTED <= layer.experts
        if is_sparse and "naive_block_assignment" in kernel.arg_names:
            used = recording.table(
                ("unsorted", tile), 1, lambda: np.array([pairs * tile], np.int32)
            )
            assignment = {"sorted_token_ids": None, "num_tokens_post_padded": used}
            assignment["expert_ids"] = operands.topk_ids.tensor().mT.view(-1)
        else:
            assignment = sorted_assignment(layer, tile, layer.experts)
        for arguments in gemm_arguments(layer, operands):
            call_by_name(launcher, arguments | assignment | {"config": dict(config)})
