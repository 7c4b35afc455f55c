"""This module lays a problem's operands out as aiter's GEMMs take them, as PyTorch tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sweep.core.operands import Form, Matrix, Operands
from sweep.core.packing import permuted, round_up, swizzled
from sweep.core.problem import Problem
from sweep.core.tensor import ELEMENT_TYPES, Tensor
from sweep.jit.linear import row_major_scales
from sweep.providers.base import Compression
from sweep.servers.aiter_tables import A4W4, A8W8_SHUFFLED, BLOCK_SCALE_SHUFFLED, Table

# gemm_a4w4 pads its output's rows, and its callers pad the rows of the scales.
_A4W4_OUTPUT_ROWS, _A4W4_SCALE_ROWS = 32, 256
_BLOCK = 128
_ALIGNMENT_BYTES = 256


class Arguments(NamedTuple):
    """Arguments are the tensors of one launch of out = x @ w.T."""

    x: Any
    w: Any
    x_scale: Any
    w_scale: Any
    out: Any
    zero_bias: tuple[Any, ...]  # has one item where the kernels demand a bias


def padded_rows(problem: Problem, table: Table) -> int:
    return round_up(problem.n, _A4W4_OUTPUT_ROWS) if table is A4W4 else problem.n


def forms_of(problem: Problem, table: Table) -> Sequence[Form]:
    """Returns the inputs that aiter wants packed otherwise than the problem has them."""
    if table is BLOCK_SCALE_SHUFFLED:  # it takes the scales of x transposed, as they already are
        return [each for each in row_major_scales(problem) if each.name == "scale_a"]
    if table is not A4W4:
        return row_major_scales(problem)
    weights = [] if problem.swizzle_a else [Form("a", swizzled(problem.layout("a")))]
    scales = {name: problem.operation.scale(name).layout for name in ("scale_a", "scale_b")}
    return weights + [
        Form(name, permuted(layout, name == "scale_b", _A4W4_SCALE_ROWS))
        for name, layout in scales.items()
    ]


class Tensors:
    """Tensors makes PyTorch's views of our memory, and keeps those of the open problems."""

    def __init__(self, torch: Any, dtypes: Any) -> None:
        self._torch, self._dtypes = torch, dtypes
        self._made: dict[Problem, dict[tuple[int, ...], Arguments]] = {}  # by their addresses
        self._biases: dict[int, Any] = {}  # by length

    def _view(self, matrix: Matrix, dtype: Any, *shape: int, offset_bytes: int = 0) -> Any:
        # As bytes, since only recent PyTorch takes narrow floats through DLPack.
        size_bytes, address = math.prod(shape) * dtype.itemsize, matrix.address + offset_bytes
        raw = Tensor(address, ELEMENT_TYPES["uint8"], (size_bytes,), (1,), matrix.runtime)
        return self._torch.from_dlpack(raw).view(dtype).view(*shape)

    def _bf16_scales(self, problem: Problem, stored: Matrix) -> tuple[Any, Any]:
        bf16, start = self._dtypes.bf16, round_up(2 * problem.n, _ALIGNMENT_BYTES)
        w_scale = self._view(stored, bf16, 1, problem.m, offset_bytes=start)
        return self._view(stored, bf16, problem.n, 1), w_scale

    def bf16_scales(self, problem: Problem) -> Compression:
        """Returns the bf16 scales that gemm_a8w8_tune reads beside int8, whatever it is given."""

        def compress(operands: Operands) -> None:
            assert operands.compressed and operands.scale_a and operands.scale_b
            narrow = self._bf16_scales(problem, operands.compressed)
            for own, matrix in zip(narrow, (operands.scale_b, operands.scale_a), strict=True):
                wide = self._view(matrix, self._dtypes.fp32, *own.shape)
                own.copy_(wide)
                wide.copy_(own)  # so that the reference has the same values

        size_bytes = round_up(2 * problem.n, _ALIGNMENT_BYTES) + 2 * problem.m
        return Compression("scale_a", size_bytes, size_bytes, compress)

    def arguments_of(self, problem: Problem, table: Table) -> Callable[[Operands], Arguments]:
        made = self._made.setdefault(problem, {})

        def arguments(operands: Operands) -> Arguments:
            placed = operands.a, operands.d, operands.compressed, *operands.forms.values()
            if (key := tuple(each.address for each in placed if each)) not in made:
                made[key] = self._arguments(problem, table, operands)
            return made[key]

        return arguments

    def forget(self, problem: Problem) -> None:
        self._made.pop(problem, None)

    def _arguments(self, problem: Problem, table: Table, operands: Operands) -> Arguments:
        view, dtypes, tokens, features = self._view, self._dtypes, problem.n, problem.m
        own = {form.name: operands.forms[form] for form in forms_of(problem, table)}
        w, w_scales, x_scales = (
            own.get(name) or getattr(operands, name) for name in ("a", "scale_a", "scale_b")
        )
        dtype, depth = dtypes.i8 if problem.a_type == "i8" else dtypes.fp8, problem.k
        if table is A4W4:
            assert x_scales.packing
            dtype, depth, blocks = dtypes.fp4x2, depth // 2, x_scales.packing.ld
            x_scale = view(x_scales, dtypes.fp8_e8m0, round_up(tokens, _A4W4_SCALE_ROWS), blocks)
            w_scale = view(w_scales, dtypes.fp8_e8m0, round_up(features, _A4W4_SCALE_ROWS), blocks)
        elif operands.compressed:
            x_scale, w_scale = self._bf16_scales(problem, operands.compressed)
        elif problem.blocks:
            x_scale = view(x_scales, dtypes.fp32, tokens, depth // _BLOCK)
            w_scale = view(w_scales, dtypes.fp32, -(-features // _BLOCK), depth // _BLOCK)
        else:
            x_scale = view(x_scales, dtypes.fp32, tokens, 1)
            w_scale = view(w_scales, dtypes.fp32, features, 1)
        x, zero_bias = view(operands.b, dtype, tokens, depth), []
        if table is A8W8_SHUFFLED and problem.a_type == "i8":
            zero_bias.append(self._zeros(features, x.device))
        out = view(operands.d, dtypes.bf16, padded_rows(problem, table), features)
        return Arguments(x, view(w, dtype, features, depth), x_scale, w_scale, out, (*zero_bias,))

    def _zeros(self, features: int, device: Any) -> Any:
        """Returns the same bias for every copy, since a new one would be filled while timed."""
        if features not in self._biases:
            zeros = self._torch.zeros(1, features, dtype=self._dtypes.fp32, device=device)
            self._biases[features] = zeros
        return self._biases[features]
