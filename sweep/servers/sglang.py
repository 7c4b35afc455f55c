"""This module runs SGLang's dense block-fp8 kernels and its fused MoE kernel."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.program import Config
from sweep.kernels.targets import Target, target_for
from sweep.servers.block_fp8 import BlockFp8Server
from sweep.servers.files import DOWN, split_down
from sweep.servers.moe import call_by_name, gemm_arguments, lookup_arguments, sorted_assignment
from sweep.servers.spaces import Values
from sweep.servers.stand_ins import constant

_MOE_FOLDERS = (
    "sglang.srt.layers.moe.moe_runner.triton_utils",
    "sglang.srt.layers.moe.fused_moe_triton",
)
_DENSE = "sglang.kernels.ops.gemm.fp8_kernel", "sglang.srt.layers.quantization.fp8_kernel"
_QUANTISERS = "scaled_fp8_quant", "per_token_group_quant_fp8", "sglang_per_token_group_quant_fp8"


class Sglang(BlockFp8Server):
    """Sglang is the program made of SGLang's kernels."""

    title, package, distribution, known_version = "SGLang", "sglang", "sglang", "1.0.1"
    dense_launcher = "w8a8_block_fp8_matmul_triton"
    locations: Mapping[str, tuple[str, ...]] = {  # type: ignore[misc]
        **dict.fromkeys((dense_launcher, "get_w8a8_block_fp8_configs"), _DENSE),
        "invoke_fused_moe_kernel": (
            "sglang.kernels.ops.moe.fused_moe_triton_kernels",
            *(f"{folder}.fused_moe_triton_kernels" for folder in _MOE_FOLDERS),
        ),
        "try_get_optimal_moe_config": tuple(f"{f}.fused_moe_triton_config" for f in _MOE_FOLDERS),
    }

    def stand_ins(self) -> Mapping[str, Any]:
        is_amd, is_hopper = self.arch.startswith("gfx"), self.arch == "sm_90"
        usual = SimpleNamespace(enable_deterministic_inference=False)
        return {
            "is_hip": constant(is_amd),
            "is_cuda": constant(not is_amd),
            "is_sm90_supported": constant(is_hopper),
            "is_arch_support_pdl": constant(not is_amd and self.capability >= 90),
            **dict.fromkeys(("is_gfx1250_supported", "is_xpu", "is_npu"), constant(False)),
            "get_platform": constant(SimpleNamespace(is_sm90=is_hopper)),
            "get_device_name": constant(self.device_name),
            "get_exec": constant(SimpleNamespace(deterministic=usual)),
            "get_global_server_args": constant(usual),
            "get_context": constant(SimpleNamespace(is_config_namespace_published=constant(False))),
            "is_batch_invariant_mode_enabled": constant(False),
            "log_info_on_rank0": constant(None),
            "_get_cuda_shared_memory_per_block_optin": constant(target_for(self.arch).lds_bytes),
            "_use_aiter": False,
            "padding_size": 0,
            # Its launcher quantises the tokens. No config changes that, so it is left out.
            **dict.fromkeys(_QUANTISERS, lambda tokens, *_, **__: (tokens, tokens.scales)),
        }

    def _values(self, problem: Problem, target: Target) -> Values:
        values = super()._values(problem, target)
        if problem.blocks and not problem.experts and target.is_amd:
            values["BLOCK_SIZE_K"] = (128,)  # there, its reader raises anything less
        if not problem.experts and target.arch == "sm_90":
            lines = self.installed.file_of(self.dense_launcher)[1].read_bytes()
            if b"SWAP_AB" in lines:  # either key selects a kernel for Hopper, in later releases
                values |= {"SWAP_AB": (0, 1), "SPLIT_K": (1, 2, 4, 8, 16)}
        return values

    def _moe_default(self, layer: Problem) -> Config:
        lookup = self.installed.function("try_get_optimal_moe_config")
        found = call_by_name(lookup, lookup_arguments(layer) | {"return_down_config": True})
        up, down = (found, None) if isinstance(found, dict) else (found[0], found[1][0])
        up, down = dict(up), dict(down or up)
        if any([up.pop("USE_TMA", False), down.pop("USE_TMA", False)]):
            raise Unsupported(
                "SGLang's own file has this layer's activations sorted for TMA, which gemm-sweep "
                "cannot run, so there is no baseline"
            )
        return up | {DOWN + key: value for key, value in down.items() if down != up}

    def _launch_moe(self, layer: Problem, operands: Operands, config: Config) -> None:
        launcher = self.installed.function("invoke_fused_moe_kernel")
        # It keeps room for one more expert, which stands for those on other GPUs.
        assignment = sorted_assignment(layer, config["BLOCK_SIZE_M"], layer.experts + 1)
        for arguments, own in zip(gemm_arguments(layer, operands), split_down(config), strict=True):
            call_by_name(launcher, arguments | assignment | {"config": own})
