"""This module writes a problem's kind as Tensile's ProblemType, where no config gives one."""

from typing import Any

from sweep.core.dtypes import is_fp8
from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.tensile.checkout import LITE, Checkout

_LETTERS = {"f32": "S", "f64": "D", "f32_c": "C", "f64_c": "Z", "f16": "H", "bf16": "B"}
_LETTERS |= {"i8": "I8", "i32": "I", "f8": "F8", "bf8": "B8", "xf32": "S"}


def _letters(checkout: Checkout, *dtypes: str) -> str:
    """Returns one type's letter, or the two of a pair of fp8 types."""
    names = dict.fromkeys(each.partition("_")[0] if is_fp8(each) else each for each in dtypes)
    if names.keys() - _LETTERS or (len(names) > 1 and not all(map(is_fp8, dtypes))):
        raise Unsupported(f"only a Tensile config can describe the types {' and '.join(dtypes)}")
    is_renamed = dtypes[0].endswith("_fnuz") and not checkout.is_before_mi350
    return "".join(_LETTERS[name] for name in names) + ("N" if is_renamed else "")


def problem_type_for(problem: Problem, checkout: Checkout) -> dict[str, Any]:
    """Returns the type that the library's shipped logic has for such a problem."""
    if problem.features:
        raise Unsupported(f"only a Tensile config can describe {' and '.join(problem.features)}")
    compute = _letters(checkout, problem.compute_type)
    data = _letters(checkout, problem.a_type, problem.b_type)
    output = _letters(checkout, problem.d_type)
    found: dict[str, Any] = {
        "OperationType": "GEMM",
        "DataType": data,
        "DestDataType": output,
        "ComputeDataType": compute,
        "HighPrecisionAccumulate": data != compute,
        "TransposeA": problem.trans_a != "N",
        "TransposeB": problem.trans_b != "N",
        "UseBeta": True,
        "Batched": True,
    }
    for name, operation in ("A", problem.trans_a), ("B", problem.trans_b):
        if operation == "C" and data in "CZ":
            found[f"ComplexConjugate{name}"] = True
    if problem.compute_type == "xf32":
        found["F32XdlMathOp"] = "X"
    has_epilogue = problem.bias_type or problem.alpha_vector or problem.activation != "none"
    if checkout.generator is not LITE:
        return found
    if has_epilogue or problem.e_type:
        # One kernel serves every epilogue, with any of the usual types of bias.
        found |= {"UseBias": 1, "UseScaleAlphaVec": 1, "UseE": bool(problem.e_type)}
        found |= {"Activation": True, "ActivationType": "hipblaslt_all"}
    if {problem.scale_a, problem.scale_b} != {"none"}:
        found["UseScaleAB"] = (
            "Vector" if "vector" in (problem.scale_a, problem.scale_b) else "Scalar"
        )
    if {problem.scale_c, problem.scale_d} != {"none"}:
        found["UseScaleCD"] = True
    return found
