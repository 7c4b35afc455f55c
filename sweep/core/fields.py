"""This module says which values each field of a problem may have, and how its text is read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sweep.core.members import read_members
from sweep.core.routing import read_routing
from sweep.core.values import Value

TRANSPOSES = ("N", "T", "C")
TRANSPOSE_PAIRS = [a + b for a in TRANSPOSES for b in TRANSPOSES]
ACTIVATIONS = ("none", "relu", "gelu", "swish", "sigmoid", "clamp")
DERIVATIVES = ("dgelu", "drelu")  # activations of the backward pass, which read E
SCALES = ("none", "scalar", "vector")
_MOST_EXPERTS = 2**16
LARGEST_STRIDE = 2**62  # fits the stored 64-bit columns


class Block(NamedTuple):
    """A Block is the part of op(A) or op(B) that shares one scale, and that scale's type."""

    width: int  # in rows of op(A), or in columns of op(B)
    depth: int  # along K
    dtype: str


MX = "mx32"
BLOCKS = {
    "block1x128": Block(1, 128, "f32"),
    "block128x128": Block(128, 128, "f32"),
    MX: Block(1, 32, "e8m0"),
}

READ_FIELD: dict[str, Callable[[Value], Any]] = {
    **dict.fromkeys(("m", "n", "k", "batch"), Value.integer),
    "trans": lambda value: value.choice(TRANSPOSE_PAIRS),
    **dict.fromkeys(("dtype", "a_type", "b_type", "c_type", "d_type"), Value.element_type),
    "compute_type": Value.compute_type,
    **dict.fromkeys(("alpha", "beta", "alpha_imag", "beta_imag"), Value.number),
    **dict.fromkeys(("scale_a", "scale_b"), lambda value: value.choice((*SCALES, *BLOCKS))),
    **dict.fromkeys(("scale_c", "scale_d"), lambda value: value.choice(SCALES[:2])),
    **dict.fromkeys(("alpha_vector", "bias", "amax"), Value.boolean),
    **dict.fromkeys(("permuted_scales", "swizzle_a", "swizzle_b"), Value.boolean),
    **dict.fromkeys(("bias_type", "e_type"), Value.element_type),
    "activation": lambda value: value.choice((*ACTIVATIONS, *DERIVATIVES)),
    "bias_gradient": lambda value: value.choice(("none", "a", "b", "d")),
    "members": read_members,
    **dict.fromkeys(("experts", "top_k"), lambda value: value.integer(0, _MOST_EXPERTS)),
    "routing": read_routing,
    **dict.fromkeys(("clamp_low", "clamp_high"), Value.number),
    "sparse": lambda value: value.choice(("none", "a", "b")),
    **{f"ld{name}": Value.integer for name in "abcde"},
    **{f"stride_{name}": lambda value: value.integer(0, LARGEST_STRIDE) for name in "abcde"},
}
