"""Problems of today's models, small enough for the CPU, and their results by definition."""

import numpy as np

from sweep import Problem

OUTPUT = {"c_type": "bf16", "d_type": "bf16", "trans_a": "T"}
DEEPSEEK = OUTPUT | {"scale_a": "block128x128", "scale_b": "block1x128"}
MX = OUTPUT | {"scale_a": "mx32", "scale_b": "mx32"}
PERMUTED = MX | {"permuted_scales": True}
SCALARS = {"scale_a": "scalar", "scale_b": "scalar"}
MEMBERS = [(48, 16, 64), (48, 0, 64), (32, 5, 96), (0, 7, 32), (16, 3, 0), (48, 16, 64)]

BLOCK_SCALED = [
    Problem.create(272, 5, 300, "f8_ocp", **DEEPSEEK),  # short last blocks
    Problem.create(130, 131, 256, "f8_fnuz", **DEEPSEEK | {"scale_b": "block128x128"}, batch=2),
    Problem.create(20, 9, 260, "f8_ocp", **DEEPSEEK | {"scale_a": "block1x128", "trans_a": "N"}),
    Problem.create(33, 17, 96, "f4", **MX, beta=0.5, bias_type="f32", activation="gelu"),
    Problem.create(33, 17, 100, "f6", **MX | {"trans_a": "N", "trans_b": "T"}, lda=35, batch=2),
    Problem.create(48, 16, 4096, "bf6", **MX | {"c_type": "f16", "d_type": "f16"}, b_type="f4"),
    Problem.create(40, 35, 288, "f8_ocp", **PERMUTED, batch=2),
    Problem.create(17, 3, 64, "f4", **MX | {"scale_b": "none"}, b_type="bf16"),
]
SWIZZLED = [
    Problem.create(33, 5, 70, "f16", trans_a="T", swizzle_a=True, batch=2, stride_a=0),
    Problem.create(5, 33, 70, "f8_fnuz", **OUTPUT, swizzle_b=True),
    Problem.create(33, 16, 160, "f4", **PERMUTED, swizzle_a=True),
]
GRADIENTS = [
    Problem.create(40, 24, 64, "f16", activation=name, e_type="f16", lde=48, **bias)
    for name in ("dgelu", "drelu")
    for bias in ({}, {"bias_gradient": "d", "bias_type": "f16"})
] + [
    Problem.create(40, 24, 64, "bf16", bias_gradient="a", bias_type="f32", trans_b="T"),
    Problem.create(40, 24, 64, "f16", bias_gradient="b", bias_type="f16", trans_a="T", beta=1),
    Problem.create(40, 24, 64, "f8_ocp", trans_a="T", amax=True, scale_d="scalar"),
    Problem.create(40, 24, 64, "f16", amax=True, activation="gelu", e_type="f16", batch=2),
]
GROUPS = [
    Problem.create_group(MEMBERS, "f16", trans_a="T", beta=1),
    Problem.create_group([*MEMBERS[:3], "16x8x32/lda=24"], "bf16", bias_type="f32", batch=2),
]
MOE = [
    Problem.create(48, 9, 64, "bf16", experts=6, top_k=2),
    Problem.create(64, 70, 96, "f16", experts=4, top_k=3, routing="skewed"),
    Problem.create(32, 5, 64, "f8_ocp", **OUTPUT, **SCALARS, experts=3, top_k=1, routing=[5, 0, 1]),
    Problem.create(128, 7, 256, "f8_ocp", **DEEPSEEK, experts=8, top_k=2),
    # One expert has three tiles of the GPU's reference, one has a single tile, and two have none.
    Problem.create(
        40, 150, 72, "f8_ocp", **OUTPUT, **SCALARS, experts=4, top_k=1, routing=[0, 9, 1, 0]
    ),
]


def _wide(matrix):
    return matrix.array().astype(np.float64)


def _scales(matrix, mode, shape):
    """Returns the scale of each element of op(A), or of the transpose of op(B)."""
    if not matrix:
        return 1
    width, depth = {"block1x128": (1, 128), "block128x128": (128, 128), "mx32": (1, 32)}[mode]
    return np.stack([np.kron(each, np.ones((width, depth))) for each in matrix])[
        :, : shape[1], : shape[2]
    ]


def _gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def defined(problem, operands):
    """Returns each output in float64, from the operands as a provider sees them."""
    a = _wide(operands.a) if problem.trans_a == "N" else _wide(operands.a).mT
    b = _wide(operands.b).mT if problem.trans_b == "N" else _wide(operands.b)
    scaled_a = a * _scales(
        operands.scale_a and list(_wide(operands.scale_a)), problem.scale_a, a.shape
    )
    scaled_b = b * _scales(
        operands.scale_b and list(_wide(operands.scale_b).mT), problem.scale_b, b.shape
    )
    x = problem.alpha * np.einsum("zik,zjk->zij", scaled_a, scaled_b)
    x += problem.beta * _wide(operands.c) if problem.beta else 0
    x += _wide(operands.bias) if operands.bias else 0
    found = {}
    if problem.activation == "dgelu":
        e, step = _wide(operands.e), 1e-5
        x *= (_gelu(e + step) - _gelu(e - step)) / (2 * step)
    elif problem.activation == "drelu":
        x[_wide(operands.e) <= 0] = 0
    elif problem.activation == "gelu":
        found, x = {"e": x} if operands.e else {}, _gelu(x)
    if problem.bias_gradient != "none":
        summed = {"a": a, "b": b, "d": x}[problem.bias_gradient]
        found["bias_gradient"] = summed.sum(axis=2, keepdims=True)
    if problem.amax:
        found["amax"] = np.abs(x).max(keepdims=True)
    return found | {"d": x * (_wide(operands.scale_d) if operands.scale_d else 1)}
