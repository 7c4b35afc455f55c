"""This module holds what vLLM and SGLang have in common: a dense block-fp8 launcher, and MoE."""

from abc import abstractmethod
from typing import ClassVar

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.linear import as_linear
from sweep.jit.program import Config, ConfigSpace
from sweep.jit.recording import current, record
from sweep.kernels.targets import Target
from sweep.servers.files import as_deployed
from sweep.servers.installation import Server
from sweep.servers.layers import BLOCK_FP8, precision_of
from sweep.servers.spaces import Values, space_of, usual_values
from sweep.servers.stand_ins import for_server

_LOOKUP = "get_w8a8_block_fp8_configs"
_CONFIG_KEYS = "BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M", "num_warps"
_AS_SHIPPED: Config = {}


class BlockFp8Server(Server):
    """A BlockFp8Server has a dense block-fp8 kernel and a fused MoE kernel."""

    replaceable = (_LOOKUP,)
    dense_launcher: ClassVar[str]

    @abstractmethod
    def _moe_default(self, layer: Problem) -> Config: ...

    @abstractmethod
    def _launch_moe(self, layer: Problem, operands: Operands, config: Config) -> None: ...

    def _values(self, problem: Problem, target: Target) -> Values:
        return usual_values(problem, target)

    def space(self, problem: Problem, target: Target) -> ConfigSpace:
        if not problem.experts and precision_of(problem) != BLOCK_FP8:
            raise Unsupported(
                f"{self.title}'s kernels are for MoE layers, and for linear layers in fp8: TN, "
                "with scales block128x128 and block1x128, a 16-bit output, and no epilogue"
            )
        self._require_types(problem)
        return space_of(problem, target, self._values(problem, target))

    def _default(self, problem: Problem, target: Target) -> Config:
        if problem.experts:
            return self._moe_default(problem)
        if shipped := self.installed.function(_LOOKUP)(problem.m, problem.k, 128, 128):
            return dict(shipped[min(shipped, key=lambda tokens: abs(tokens - problem.n))])
        # The launcher itself holds the default.
        keywords = vars(record(self, problem, _AS_SHIPPED, target).calls[0])["keywords"]
        return {key: keywords[key] for key in (*_CONFIG_KEYS, "num_stages") if key in keywords}

    def _launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        if problem.experts:
            return self._launch_moe(problem, operands, config)
        x, w, y, x_scale, w_scale = (for_server(t[0]) for t in as_linear(problem, operands) if t)
        launcher, recording = self.installed.function(self.dense_launcher), current()
        with self.installed.returning(
            _LOOKUP, {problem.n: as_deployed(config)} if config else None
        ):
            result = launcher(x, w, x_scale, w_scale, [128, 128], output_dtype=y.dtype)
        assert recording
        return recording.alias(result, y)
