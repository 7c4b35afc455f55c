"""This module runs aiter's Triton GEMMs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.linear import as_linear
from sweep.jit.program import Config, ConfigSpace
from sweep.kernels.targets import Target
from sweep.servers.files import AITER_FAMILIES
from sweep.servers.installation import Server
from sweep.servers.layers import BLOCK_FP8, FP8_BY_ROW, MXFP4, precision_of
from sweep.servers.moe import call_by_name
from sweep.servers.spaces import space_of, usual_values
from sweep.servers.stand_ins import constant, for_server

_TRITON = "aiter.ops.triton"
_LOOKUP = "_get_gemm_config_cached"
_DERIVED_KEYS = "GROUP_K", "GROUP_N", "SPLITK_BLOCK_SIZE"  # its launchers overwrite them


def _launcher(family: str) -> str:
    return family.lower().replace("-", "_")


class Aiter(Server):
    """Aiter is the program made of aiter's Triton GEMMs, one for each precision."""

    title, package, distribution, known_version = "aiter", "aiter", "amd-aiter", "August 2026"
    replaceable = (_LOOKUP,)
    locations: Mapping[str, tuple[str, ...]] = {  # type: ignore[misc]
        "get_gemm_config": (f"{_TRITON}.utils.gemm_config_utils",),
        **{
            name: (f"{_TRITON}.gemm.basic.{name}", f"{_TRITON}._triton_kernels.gemm.basic.{name}")
            for name in map(_launcher, AITER_FAMILIES.values())
        },
    }

    def stand_ins(self) -> Mapping[str, Any]:
        return {"_CACHED_ARCH": self.arch, "torch_compile_guard": constant(lambda plain: plain)}

    def family(self, problem: Problem) -> str:
        precision = precision_of(problem)
        if problem.experts or not precision or precision not in AITER_FAMILIES:
            raise Unsupported(
                "aiter's Triton GEMMs are for linear layers, TN with a 16-bit output and no "
                "epilogue, in bf16, f16, fp8 with vector scales, block-scaled fp8 or MXFP4"
            )
        return AITER_FAMILIES[precision]

    def file_for(self, problem: Problem) -> Path:
        """Returns the file that aiter looks for. Some families have a folder of their own."""
        family, configs = self.family(problem), self.installed.root / "ops/triton/configs"
        name, own = f"{family}-N={problem.m}-K={problem.k}.json", _launcher(family)
        if ((folder := configs / self.arch / "triton/gemm" / own) / "DEFAULT.json").exists():
            return folder / name
        return configs / "gemm" / f"{self.arch}-{name}"

    def space(self, problem: Problem, target: Target) -> ConfigSpace:
        self.family(problem)
        self._require_types(problem)
        if not target.is_amd:
            raise Unsupported("aiter's configs are for AMD's GPUs")
        depths = {BLOCK_FP8: (128,), MXFP4: (128, 256, 512), FP8_BY_ROW: (128, 256, 512)}
        values = usual_values(problem, target) | {
            "BLOCK_SIZE_K": depths.get(precision_of(problem) or MXFP4, (64, 128, 256, 512)),
            "GROUP_SIZE_M": (1, 8),
            "num_warps": (2, 4, 8),
            "num_stages": (2, 3),
            "waves_per_eu": (1, 2, 4),
            "matrix_instr_nonkdim": (16,),
            "cache_modifier": (None, ".cg"),
            "NUM_KSPLIT": (1, 2, 4, 7, 8, 14),
        }
        values.pop("kpack", None)
        return space_of(problem, target, values)

    def _default(self, problem: Problem, target: Target) -> Config:
        lookup = self.installed.function("get_gemm_config")
        config, _ = lookup(self.family(problem), problem.n, problem.m, problem.k)
        return {key: value for key, value in config.items() if key not in _DERIVED_KEYS}

    def _launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        linear = as_linear(problem, operands)
        x, w, y, x_scale, w_scale = (each and for_server(each[0]) for each in linear)
        assert y
        arguments = {"x": x, "w": w, "y": y, "dtype": y.dtype}
        arguments |= {"x_scale": x_scale, "w_scale": w_scale}
        arguments |= {"x_scales": x_scale, "w_scales": w_scale}
        with self.installed.returning(_LOOKUP, (dict(config), True)):
            call_by_name(self.installed.function(_launcher(self.family(problem))), arguments)
