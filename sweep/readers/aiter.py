"""This module interprets a row of aiter's tables: out[M, N] = x[M, K] w[N, K]^T, all row-major.

In column-major terms that is a TN product with the weights as A, m = N and n = M.
"""

import re
from pathlib import Path
from typing import NamedTuple

from sweep.core.dtypes import ALIASES, DTYPES
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.fields import Fields
from sweep.readers.text.table import TableRow

# These are column keys. Some describe the GEMM, and the rest hold the results of aiter's tuning.
_PROBLEM_COLUMNS = ("qdtypew", "scaleab", "bpreshuffle")
OWN_COLUMNS = (
    *_PROBLEM_COLUMNS,
    *("gfx", "cunum", "libtype", "solidx", "soltimes", "kernelid", "kernelname", "splitk"),
    *("us", "errratio", "tflops", "bw"),
)
_IDENTIFYING_COLUMNS = {*_PROBLEM_COLUMNS, "outdtype", "cunum", "libtype", "solidx"}
_IDENTIFYING_NAME = re.compile(r"tuned_(?:batched_)?gemm|(?<![a-z])a\d+w\d+")
_BITS = re.compile(r"(?<![a-z])a(?:fp)?(4|8|16)w(?:fp)?(4|8|16)")
_NAMED_TYPE = re.compile(r"(?<![a-z])(bf16|fp16|fp8|int8)(?!\d)")
_USUAL_TYPE = "bf16"


class Family(NamedTuple):
    """A Family holds what a file's name says, such as a8w8_blockscale_untuned_gemm.csv."""

    is_aiters: bool
    bits: tuple[int, int] | None  # of x and of w
    dtype: str | None
    variants: tuple[str, ...]


def family_of(file: str) -> Family:
    name = Path(file).name.lower()
    bits, dtype = _BITS.search(name), _NAMED_TYPE.search(name)
    return Family(
        is_aiters=bool(_IDENTIFYING_NAME.search(name)),
        bits=(int(bits[1]), int(bits[2])) if bits else None,
        dtype=ALIASES.get(dtype[1], dtype[1]) if dtype else None,
        variants=tuple(each for each in ("blockscale", "bpreshuffle") if each in name),
    )


def has_aiter_columns(row: TableRow) -> bool:
    return not _IDENTIFYING_COLUMNS.isdisjoint(row.header)


def aiter_fields(
    row: TableRow, stated: Fields, family: Family, defaults: InputDefaults, workload: Workload
) -> Fields:
    """Returns a row's fields in column-major terms, with aiter's types and scales filled in."""

    def switch(key: str) -> bool:
        return key in row.cells and row.cells[key].boolean()

    weights, inputs = _types(row, stated.get("dtype"), family, defaults, workload)
    fields = stated | {"m": stated["n"], "n": stated["m"], "trans": "TN"}
    fields |= {"dtype": inputs, "a_type": weights}
    if _bits(inputs) < 16:
        fields.setdefault("d_type", _USUAL_TYPE)
    extras = set(family.variants) - ({"bpreshuffle"} & row.cells.keys())
    if switch("bpreshuffle"):
        extras.add("bpreshuffle")
    if weights == "f4":
        extras.add("blockscale")
    if "blockscale" not in extras:
        quantised = "qdtypew" in row.cells or (family.bits and _bits(weights) < 16)
        if quantised and ("scaleab" not in row.cells or switch("scaleab")):
            fields |= {"scale_a": "vector", "scale_b": "vector"}
        elif switch("scaleab"):
            fields |= {"scale_a": "scalar", "scale_b": "scalar"}
            workload.notes.add(row.place, "scaleAB is read as one scale for each matrix")
    return fields | {"extras": tuple(sorted(extras))}


def _bits(dtype: str) -> int:
    """Returns the width as aiter's file names give it: 4, 8, or 16 for every other type."""
    return DTYPES[dtype].bits if DTYPES[dtype].bits in (4, 8) else 16


def _types(
    row: TableRow, dtype: str | None, family: Family, defaults: InputDefaults, workload: Workload
) -> tuple[str, str]:
    """Returns the type of the weights (w) and that of the inputs (x)."""
    if "qdtypew" in row.cells:
        weights = row.cells["qdtypew"].element_type()
        return weights, dtype or weights
    if dtype:
        return dtype, dtype

    def of_width(bits: int | None) -> str:
        if family.dtype and bits in (None, _bits(family.dtype)):
            return family.dtype
        if defaults.dtype and bits in (None, _bits(defaults.dtype)):
            workload.options_used.add("dtype")
            return defaults.dtype
        if bits == 4:
            return "f4"
        usual = _USUAL_TYPE
        if bits == 8:
            usual = "f8" if family.variants else "i8"
        workload.notes.add(row.place, f"no type is named, so {usual} is assumed; --dtype sets it")
        return usual

    input_bits, weight_bits = family.bits or (None, None)
    inputs = of_width(input_bits)
    weights = inputs if weight_bits == input_bits else of_width(weight_bits)
    return weights, inputs
