"""This module reads the type names of Tensile and GEKO, and derives a problem's type fields."""

from typing import Any

from sweep.core.errors import suggest
from sweep.core.values import Value

# This maps each type's letter to its other names, and to ours (two, where A and B differ).
# The numbers end at 8, since later ones differ between Tensile's versions.
_TYPES = {
    "S": ("single 0", "f32"),
    "D": ("double 1", "f64"),
    "C": ("complexSingle 2", "f32_c"),
    "Z": ("complexDouble 3", "f64_c"),
    "H": ("half 4", "f16"),
    "4xi8": ("int8x4 5", "i8x4"),
    "I": ("int32 6", "i32"),
    "B": ("bfloat16 7", "bf16"),
    "I8": ("int8 8", "i8"),
    "X": ("xfloat32", "xf32"),
    "F8": ("float8", "f8"),
    "B8": ("bfloat8", "bf8"),
    "F8N": ("float8_fnuz", "f8_fnuz"),
    "B8N": ("bfloat8_fnuz", "bf8_fnuz"),
    "F8B8": ("float8Bfloat8", "f8 bf8"),
    "B8F8": ("bfloat8Float8", "bf8 f8"),
    "F8B8N": ("float8Bfloat8_fnuz", "f8_fnuz bf8_fnuz"),
    "B8F8N": ("bfloat8Float8_fnuz", "bf8_fnuz f8_fnuz"),
    "F6": ("float6", "f6"),
    "B6": ("bfloat6", "bf6"),
    "F4": ("float4", "f4"),
}
_BY_NAME = {
    name.lower(): ours.split()
    for letter, (others, ours) in _TYPES.items()
    for name in [letter, *others.split()]
} | {ours: [ours] for _, ours in _TYPES.values() if " " not in ours}
_STORED_AS = {"xf32": "f32", "i8x4": "i8"}
_ACCUMULATORS = ("f32", "f64", "f16", "bf16", "i32", "f32_c", "f64_c")

Pair = tuple[str, str]  # for A and for B


def read_pair(value: Value) -> Pair:
    if not (found := _BY_NAME.get(value.text.lower().removesuffix("_r"))):
        raise value.error(f"which is not such a type; {suggest(value.text, _TYPES)}")
    return found[0], found[-1]


def stored_type(name: str) -> str:
    return _STORED_AS.get(name, name)


def read_type(value: Value) -> str:
    return stored_type(read_pair(value)[1])


def type_fields(multiplied: Pair, stored: Pair, output: str, accumulator: str) -> dict[str, Any]:
    """Returns the type fields. `multiplied` is what A and B are converted to as they are loaded."""
    a, b = map(stored_type, stored)
    extras = ["packed=4xi8"] if "i8x4" in multiplied else []
    compute = accumulator if accumulator in _ACCUMULATORS else "f32"
    if (a, b) == ("i8", "i8") and output in ("i8", "i32"):
        compute = "i32"  # a float ComputeDataType is only that of alpha and beta
    wanted = tuple(map(stored_type, multiplied))
    if "xf32" in multiplied:
        compute = "xf32"
    elif wanted != (a, b):
        if compute == "f32" and wanted in (("f16", "f16"), ("bf16", "bf16")):
            compute = f"f32_{wanted[0]}"
        elif wanted != (compute, compute):
            extras.append(f"multiplied_as={'*'.join(dict.fromkeys(wanted))}")
    types = {"a_type": a, "b_type": b, "c_type": output, "d_type": output}
    return types | {"compute_type": compute, "extras": tuple(extras)}
