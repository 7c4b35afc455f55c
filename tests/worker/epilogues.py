"""Problems with integers, complex numbers, scales and the rarer epilogues, and their definition."""

import numpy as np

from sweep.core.problem import Problem

EVERY_SCALE = {"scale_a": "vector", "scale_b": "vector", "scale_c": "scalar", "scale_d": "scalar"}
EVERY_SCALE |= {"alpha_vector": True, "beta": 2}
COMPLEX = {"alpha": 0.5, "alpha_imag": -1.5, "beta": 0, "beta_imag": 2}


def into(dtype):
    return {"c_type": dtype, "d_type": dtype}


def problem_of(dtype, size=(67, 66, 40), **fields):
    return Problem.fill(*size, dtype, **fields)


PROBLEMS = [
    problem_of("i8", **into("i32"), alpha=3, beta=-2, bias_type="i32", activation="relu"),
    problem_of("i8", trans_a="T", ldd=70, batch=2),
    problem_of("i8", (20, 9, 30000), alpha=4, beta=1),
    problem_of("i8", compute_type="f32", alpha=0.5),
    problem_of("i8", compute_type="f32", bias_type="f32", **EVERY_SCALE),
    problem_of("i8", **into("f16"), compute_type="f32", beta=1, bias_type="f16"),
    problem_of("i8", **into("i32"), compute_type="f32", alpha=0.3, beta=0.7),
    problem_of("f32_c", trans_a="C", trans_b="T", ldd=70, batch=2, **COMPLEX),
    problem_of("f64_c", trans_b="C", bias_type="f64_c", scale_b="vector", **COMPLEX),
    problem_of("f8_fnuz", b_type="bf8_fnuz", bias_type="f16", activation="relu", **EVERY_SCALE),
    problem_of("f16", a_type="f8_ocp", compute_type="f32_f16", scale_a="scalar", scale_b="scalar"),
    problem_of("f32", (300, 270, 9), alpha=-2, **EVERY_SCALE),
    problem_of("f32", activation="swish", bias_type="f32"),
    problem_of("f16", activation="sigmoid"),
    problem_of("f32", activation="clamp", clamp_low=-1, clamp_high=2),
    problem_of("f16", activation="gelu", e_type="f32", lde=72, batch=2, scale_d="scalar"),
]


def wide(matrix):
    return matrix.array().astype(np.complex128 if "_c" in matrix.layout.dtype else np.float64)


def defined(problem, operands):
    """The exact D and E, from operands that lie in the host's memory."""
    ops = {"N": lambda x: x, "T": lambda x: x.mT, "C": lambda x: x.mT.conj()}
    a, b = ops[problem.trans_a](wide(operands.a)), ops[problem.trans_b](wide(operands.b))
    scale_a, scale_b, scale_c, scale_d, alpha_vector = (
        wide(each) if each else np.ones((1, 1, 1)) for each in operands[6:11]
    )
    e = complex(problem.alpha, problem.alpha_imag) * (alpha_vector * scale_a * a) @ (b * scale_b.mT)
    if beta := complex(problem.beta, problem.beta_imag):
        e += beta * scale_c * wide(operands.c)
    e += wide(operands.bias) if operands.bias else 0
    e = e if "_c" in problem.d_type else e.real
    activation = {
        "none": lambda x: x,
        "relu": lambda x: np.maximum(x, 0),
        "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        "swish": lambda x: x / (1 + np.exp(-x)),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "clamp": lambda x: np.clip(x, problem.clamp_low, problem.clamp_high),
    }[problem.activation]
    return scale_d * activation(e), e
