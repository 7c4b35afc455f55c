"""This module interprets a row of aiter's tables: out[M, N] = x[M, K] w[N, K]^T, all row-major.

In column-major terms that is a TN product with the weights as A, m = N and n = M.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sweep.core.dtypes import ALIASES, DTYPES
from sweep.core.values import Value
from sweep.core.workload import Workload
from sweep.readers.block_scales import FP8_BLOCK_SCALES, MX_SCALES
from sweep.readers.defaults import InputDefaults
from sweep.readers.fields import Fields
from sweep.readers.text.table import TableRow

# These are column keys. Some describe the GEMM, and the rest hold the results of aiter's tuning.
PROBLEM_COLUMNS = ("qdtypew", "scaleab", "bpreshuffle")
RESULT_COLUMNS = (
    *("gfx", "cunum", "libtype", "solidx", "soltimes", "kernelid", "kernelname", "splitk"),
    *("us", "errratio", "tflops", "bw"),
)
_IDENTIFYING_COLUMNS = {*PROBLEM_COLUMNS, "outdtype", "cunum", "libtype", "solidx"}
_IDENTIFYING_NAME = re.compile(r"tuned_(?:batched_)?gemm|(?<![a-z])a(?:fp)?\d+w(?:fp)?\d+")
_BITS = (
    re.compile(r"(?<![a-z])a(?:fp)?(?P<x>\d{1,2})_?w(?:fp)?(?P<w>\d{1,2})"),
    re.compile(r"(?<![a-z])w(?P<w>\d{1,2})a(?P<x>\d{1,2})"),
)
# This matches mxfp8, fp4 or mxfp8fp4. One of aiter's own names has mfxp for mxfp.
_MX_TYPES = re.compile(r"(?:(?:mx|nv)fp?|mfxp|(?<![a-z])fp(?=[46]))([468])(?:_?(?:mx)?fp([468]))?")
_MX_SCALES = re.compile(r"(?<![a-z])mx(?![a-z]|_scale)")
# These have blocks or types that are neither MX's nor DeepSeek's. aiter's mxscale is e8m0 by 128.
_OTHER_SCALES = re.compile(r"mx_?scale|group32|e8m0|nvfp4|int4|(?<![a-z])w4a\d+")
_BLOCK_SCALES = re.compile(r"block_?(?:scale|wise)")
_KERNEL_SCALES = re.compile(r"mxscale|mxfp|per1x32|blockscale(?!.*(?:mx|per1x32))", re.I)
_OF_KERNELS = {"mxscale": {"mxscale"}, "blockscale": {"blockscale"}}  # the others are MX
_NAMED_TYPE = re.compile(r"(?<![a-z])(bf16|fp16|fp8|int8)(?!\d)")
_SUB_BYTE_TYPES = {4: "f4", 6: "f6"}  # these always have block scales
_WIDTHS = (*_SUB_BYTE_TYPES, 8, 16)
_USUAL_TYPE = "bf16"


class Family(NamedTuple):
    """A Family holds what a file's name says, such as a8w8_blockscale_untuned_gemm.csv."""

    is_aiters: bool = False
    bits: tuple[int, int] | None = None  # of x and of w
    dtype: str | None = None
    variants: frozenset[str] = frozenset()  # bpreshuffle, blockscale, mx, and words for extras
    may_name_a_model: bool = False  # only a word such as mxfp4 gave the bits


def family_of(file: str) -> Family:
    name = Path(file).name.lower()
    named = next(filter(None, (pattern.search(name) for pattern in _BITS)), None)
    bits = (int(named["x"]), int(named["w"])) if named else None
    mx_bits = [(int(x), int(w or x)) for x, w in _MX_TYPES.findall(name)]
    bits = bits or next(iter(mx_bits), None)
    # In a8w8_tuned_gemm_some_model_mxfp4.csv, mxfp4 is the type of the model's other layers.
    is_mx = _MX_SCALES.search(name) or any(set(each) & set(bits or ()) for each in mx_bits)
    variants = {"bpreshuffle"} if "preshuffle" in name else set()
    if other := _OTHER_SCALES.search(name):
        variants.add(other[0].replace("_", ""))
    elif is_mx or (bits and min(bits) < 8):
        variants.add("mx")
    elif _BLOCK_SCALES.search(name):
        variants.add("blockscale")
    if named and bits and not set(bits) <= set(_WIDTHS):
        variants.add(named[0])
    dtype = _NAMED_TYPE.search(name)
    return Family(
        is_aiters=bool(_IDENTIFYING_NAME.search(name)),
        bits=bits,
        dtype=ALIASES.get(dtype[1], dtype[1]) if dtype else None,
        variants=frozenset(variants),
        may_name_a_model=bool(bits and not named and not _BLOCK_SCALES.search(name)),
    )


def has_aiter_columns(row: TableRow) -> bool:
    return not _IDENTIFYING_COLUMNS.isdisjoint(row.header)


def aiter_fields(
    cells: Mapping[str, Value],
    place: str,
    stated: Fields,
    family: Family,
    defaults: InputDefaults,
    workload: Workload,
) -> Fields:
    """Returns a row's fields in column-major terms, with aiter's types and scales filled in."""

    def switch(key: str) -> bool:
        return key in cells and cells[key].boolean()

    if "qdtypew" in cells:
        weights = cells["qdtypew"].element_type()
        inputs = stated.get("dtype", weights)
    elif "dtype" in stated:
        weights = inputs = stated["dtype"]
        if "mx" in family.variants and not family.may_name_a_model:  # the column is of x alone
            weights, _ = _named_types(family, place, defaults, workload)
    else:
        weights, inputs = _named_types(family, place, defaults, workload)
    if family.may_name_a_model and family.bits and _bits(weights) != family.bits[1]:
        family = Family(variants=family.variants & {"bpreshuffle"})
    fields = stated | {"m": stated["n"], "n": stated["m"], "trans": "TN"}
    fields |= {"dtype": inputs, "a_type": weights}
    if _bits(inputs) < 16:
        fields.setdefault("d_type", _USUAL_TYPE)
    variants = set(family.variants) - ({"bpreshuffle"} & cells.keys())
    fields["swizzle_a"] = "bpreshuffle" in variants or switch("bpreshuffle")
    variants.discard("bpreshuffle")
    # A table that was renamed or piped in still names its kernels.
    if not variants and (kernel := _KERNEL_SCALES.search(_text(cells, "kernelname"))):
        variants = _OF_KERNELS.get(kernel[0].lower(), {"mx"})
    extras = variants - {"mx", "blockscale"}
    is_mx = "mx" in variants or min(_bits(weights), _bits(inputs)) < 8
    if variants and _bits(weights) == 16:
        extras = variants  # the scales are named, but not the type that they are for
    if (is_mx or variants) and not extras:
        scales = MX_SCALES if is_mx else FP8_BLOCK_SCALES
        for name, dtype in ("scale_a", weights), ("scale_b", inputs):
            if _bits(dtype) < 16:
                fields[name] = scales[name]
    elif not extras:
        quantised = "qdtypew" in cells or (family.bits and _bits(weights) < 16)
        if quantised and ("scaleab" not in cells or switch("scaleab")):
            fields |= {"scale_a": "vector", "scale_b": "vector"}
        elif switch("scaleab"):
            fields |= {"scale_a": "scalar", "scale_b": "scalar"}
            workload.notes.add(place, "scaleAB is read as one scale for each matrix")
    return fields | {"extras": tuple(sorted(extras))}


def _text(cells: Mapping[str, Value], key: str) -> str:
    return cells[key].text if key in cells else ""


def _bits(dtype: str) -> int:
    """Returns the width as aiter's file names give it: 4, 6, 8, or 16 for every other type."""
    return min(DTYPES[dtype].bits, 16)


def _named_types(
    family: Family, place: str, defaults: InputDefaults, workload: Workload
) -> tuple[str, str]:
    """Returns the type of the weights (w) and that of the inputs (x), where no column has them."""

    def of_width(bits: int | None) -> str:
        if family.dtype and bits in (None, _bits(family.dtype)):
            return family.dtype
        if defaults.dtype and bits in (None, _bits(defaults.dtype)):
            workload.options_used.add("dtype")
            return defaults.dtype
        if bits in _SUB_BYTE_TYPES:
            return _SUB_BYTE_TYPES[bits]
        if bits == 8 and family.variants - {"bpreshuffle", "blockscale"}:
            return "f8"
        usual = _USUAL_TYPE
        if bits == 8:
            usual = "f8" if family.variants else "i8"
        workload.notes.add(place, f"no type is named, so {usual} is assumed; --dtype sets it")
        return usual

    input_bits, weight_bits = family.bits or (None, None)
    inputs = of_width(input_bits)
    weights = inputs if weight_bits == input_bits else of_width(weight_bits)
    return weights, inputs
