"""What a row of aiter's tables means: out[M, N] = x[M, K] w[N, K]^T, all row-major.

In column-major terms that is a TN product with the weights as A, m = N and n = M.
"""

import re
from pathlib import Path
from typing import NamedTuple

from sweep.core.dtypes import is_fp8
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.fields import Fields
from sweep.readers.text.table import TableRow

# Columns by their keys: those that say what the GEMM is, and those that a tuner adds.
PROBLEM_COLUMNS = ("qdtypew", "scaleab", "bpreshuffle")
RESULT_COLUMNS = (
    *("gfx", "cunum", "libtype", "solidx", "soltimes", "kernelid", "kernelname", "splitk"),
    *("us", "errratio", "tflops", "bw"),
)
_TELLING_COLUMNS = {*PROBLEM_COLUMNS, "outdtype", "cunum", "libtype", "solidx"}
_TELLING_NAME = re.compile(r"tuned_(?:batched_)?gemm|(?<![a-z])a\d+w\d+")
_BITS = re.compile(r"(?<![a-z])a(?:fp)?(4|8|16)w(?:fp)?(4|8|16)")
_NAMED_TYPE = re.compile(r"(?<![a-z])(bf16|fp16|fp8|int8)(?!\d)")
_NAMED_TYPES = {"bf16": "bf16", "fp16": "f16", "fp8": "f8", "int8": "i8"}
_USUAL_TYPE = "bf16"


class Family(NamedTuple):
    """What a file's name says, such as a8w8_blockscale_untuned_gemm.csv."""

    is_aiters: bool
    bits: tuple[int, int] | None  # of x and of w
    dtype: str | None
    variants: tuple[str, ...]


def family_of(file: str) -> Family:
    name = Path(file).name.lower()
    bits, dtype = _BITS.search(name), _NAMED_TYPE.search(name)
    return Family(
        bool(_TELLING_NAME.search(name)),
        (int(bits[1]), int(bits[2])) if bits else None,
        _NAMED_TYPES[dtype[1]] if dtype else None,
        tuple(each for each in ("blockscale", "bpreshuffle") if each in name),
    )


def has_aiter_columns(row: TableRow) -> bool:
    return not _TELLING_COLUMNS.isdisjoint(row.header)


def aiter_fields(
    row: TableRow, said: Fields, family: Family, defaults: InputDefaults, workload: Workload
) -> Fields:
    """Complete what a row says in our terms, and make it column-major."""

    def switch(key: str) -> bool:
        return key in row.cells and row.cells[key].boolean()

    weights, inputs = _types(row, said.get("dtype"), family, defaults, workload)
    fields = said | {"m": said["n"], "n": said["m"], "trans": "TN"}
    fields |= {"dtype": inputs, "a_type": weights}
    if _bits(inputs) < 16:
        fields.setdefault("d_type", _USUAL_TYPE)
    extras = set(family.variants) - ({"bpreshuffle"} & row.cells.keys())
    extras |= {"bpreshuffle"} if switch("bpreshuffle") else set()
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
    """With 16 for every wider type too."""
    return 4 if dtype == "f4" else 8 if is_fp8(dtype) or dtype == "i8" else 16


def _types(
    row: TableRow, dtype: str | None, family: Family, defaults: InputDefaults, workload: Workload
) -> tuple[str, str]:
    """Of w and of x."""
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
        usual = _USUAL_TYPE if bits != 8 else "f8" if family.variants else "i8"
        workload.notes.add(row.place, f"no type is named, so {usual} is assumed; --dtype sets it")
        return usual

    input_bits, weight_bits = family.bits or (None, None)
    inputs = of_width(input_bits)
    return inputs if weight_bits == input_bits else of_width(weight_bits), inputs
