"""This module makes a Problem from fields that have gemm-sweep's own names.

The fields come from its YAML, a table or the options.
"""

from collections.abc import Callable
from typing import Any

from sweep.core.dtypes import DTYPES, is_integer
from sweep.core.fields import DERIVATIVES
from sweep.core.problem import Problem
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults

MOST_CALLS = 2**48

Fields = dict[str, Any]


def with_defaults(fields: Fields, defaults: InputDefaults, workload: Workload) -> Fields:
    """Returns the fields, with the input defaults in place of those that are left out."""
    is_set = {
        "dtype": "dtype" in fields or ("a_type" in fields and "b_type" in fields),
        "trans": "trans" in fields or ("trans_a" in fields and "trans_b" in fields),
        "batch": "batch" in fields,
    }
    left_out = [name for name in is_set if not is_set[name]]
    taken = {name: value for name in left_out if (value := getattr(defaults, name))}
    workload.options_used.update(taken)
    return fields | taken


def build_problem(stated: Fields, place_of: Callable[[str], str]) -> Problem:
    """Returns the checked problem. `place_of` says where a field was written, for errors."""
    fields = dict(stated)
    if pair := fields.pop("trans", None):
        fields = {"trans_a": pair[0], "trans_b": pair[1]} | fields
    dtype = fields.setdefault("dtype", "f32")
    usual = DTYPES[dtype].usual_output or dtype
    output = fields.get("d_type") or fields.get("c_type") or usual
    fields = {"c_type": output, "d_type": output} | fields
    if is_integer(fields.get("a_type") or dtype) and not is_integer(output):
        fields.setdefault("compute_type", "f32")
    if fields.get("activation") != "clamp":  # a list of activations shares the clamp's bounds
        fields = {name: value for name, value in fields.items() if not name.startswith("clamp_")}
    if fields.get("activation") in DERIVATIVES:
        fields.setdefault("e_type", output)
    has_gradient = fields.get("bias_gradient", "none") != "none"
    if fields.pop("bias", "bias_type" in fields) or has_gradient:
        fields.setdefault("bias_type", output)
    else:
        fields.pop("bias_type", None)
    if fields.get("members"):
        fields |= dict.fromkeys("mnk", 0)  # they follow from the members
    problem = Problem.fill(**fields)
    problem.require_consistent(place_of)
    return problem
