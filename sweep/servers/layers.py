"""This module says which problems are a server's layers, and makes the problem of a layer."""

from dataclasses import fields
from typing import Any, NamedTuple

from sweep.core.dtypes import is_fp8
from sweep.core.fields import MX
from sweep.core.problem import Problem

# The token counts that the servers' own tuners use.
USUAL_TOKENS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096)


class Precision(NamedTuple):
    """A Precision is a layer's input type, with the scales of its weights and of its tokens."""

    dtype: str  # "f8" stands for either flavour, and "bf16" for f16 too
    scale_a: str = "none"
    scale_b: str = "none"


HALF, MXFP4 = Precision("bf16"), Precision("f4", MX, MX)
FP8, FP8_BY_ROW = Precision("f8", "scalar", "scalar"), Precision("f8", "vector", "vector")
BLOCK_FP8 = Precision("f8", "block128x128", "block1x128")


def layer(m: int, n: int, k: int, precision: Precision, **more: Any) -> Problem:
    """Returns the layer with m output features, n tokens and k input features."""
    return Problem.fill(
        m, n, k, **{"trans_a": "T", "c_type": "bf16", "d_type": "bf16"} | precision._asdict() | more
    )


def precision_of(problem: Problem) -> Precision | None:
    """Returns the precision of a plain linear or MoE layer, or None for any other problem."""
    kept = ("a_type", "c_type", "d_type", "lda", "experts", "top_k", "routing")
    own = {name: getattr(problem, name) for name in kept} | {"b_type": problem.a_type}
    found = Precision(problem.a_type, problem.scale_a, problem.scale_b)
    is_plain = problem == layer(problem.m, problem.n, problem.k, found, **own)
    if not is_plain or problem.d_type not in ("bf16", "f16"):
        return None
    if is_fp8(problem.a_type):
        return found._replace(dtype=problem.a_type.partition("_")[0])
    return found._replace(dtype="bf16") if problem.a_type == problem.d_type else found


def with_tokens(problem: Problem, tokens: int) -> Problem:
    values = {each.name: getattr(problem, each.name) for each in fields(problem)}
    values["n"] = tokens
    return Problem.fill(**values)
