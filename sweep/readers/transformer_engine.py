"""This module reads the algorithm cache that TransformerEngine writes to TE_HIPBLASLT_ALGO_SAVE.

Its sizes are already column-major. Releases add columns, so they are found by name.
"""

from collections.abc import Mapping

from sweep.core.dtypes import DTYPES, is_fp8
from sweep.core.errors import InputError
from sweep.core.fields import LARGEST_STRIDE, TRANSPOSES
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.workload import Timing, Workload
from sweep.readers.block_scales import MX_SCALES, PERMUTED_MX_SCALES
from sweep.readers.fields import Fields, build_problem
from sweep.readers.rocm.epilogues import EPILOGUES
from sweep.readers.text.table import TableRow, header_keys, table_rows, whole
from sweep.readers.text.table_damage import is_usable

# These are column keys.
_NUMBERS = ("m", "n", "k", "lda", "ldb", "ldd")
_NEEDED = (*_NUMBERS, "transa", "transb", "typea", "typeb", "typed", "epi")
_SCALE_MODES = ("fp8scale", "scalemode", "scalingmode")
_USED = {*_NEEDED, *_SCALE_MODES, "biastype", "auxtype", "comp", "wsmax"}
_UNSET = "-"
# One name stands for both flavours of fp8.
_TYPES = {"float8e4m3": "f8", "float8e5m2": "bf8", "float4e2m1": "f4"}
_EPILOGUES = {name.replace("_", "").lower(): each for name, each in EPILOGUES.items()}
_EPILOGUES[_UNSET] = _EPILOGUES.pop("default")
# These go by hipblasLtMatmulMatrixScale_t.
_SCALES = {
    mode: dict.fromkeys(("scale_a", "scale_b"), name)
    for mode, name in [(0, "scalar"), (3, "vector")]
} | {2: MX_SCALES, 1001: PERMUTED_MX_SCALES}


def is_algorithm_cache(text: str) -> bool:
    return {"typea", "typed", "epi"}.issubset(header_keys(text))


def read_algorithm_cache(text: str, file: str, workload: Workload) -> None:
    seen = set()
    for row in table_rows(text, file):
        if row.is_text:
            workload.skipped.add(row.place, "this row has no sizes")
        elif is_usable(row, _USED, workload):
            problem, timing = _problem(row), Timing()
            if limit := row.cells.get("wsmax"):
                timing = Timing(workspace_bytes=whole(limit).integer(0, LARGEST_STRIDE))
            # A problem has a row for each range of workspace, and for each model of GPU.
            workload.add(problem, timing, calls=0 if problem in seen else 1)
            seen.add(problem)
    workload.notes.add(file, "an algorithm cache records no beta or calls, so they are 0 and 1")


def _problem(row: TableRow) -> Problem:
    cells = row.cells
    if missing := [row.header.get(key, key) for key in _NEEDED if key not in cells]:
        raise InputError(row.place, f"this row has no {', '.join(missing)}; complete or remove it")
    fields: Fields = {name: whole(cells[name]).integer() for name in _NUMBERS}
    fields |= {f"{name}_type": _type(cells[f"type{name}"]) for name in "abd"}
    fields |= {f"trans_{name}": cells[f"trans{name}"].choice(TRANSPOSES) for name in "ab"}
    fields["ldc"] = fields["ldd"]  # C is D
    fields["compute_type"] = cells["comp"].compute_type() if "comp" in cells else "f32"
    bias_type, e_type = (
        _type(cells[key]) if key in cells and cells[key].text != _UNSET else fields["d_type"]
        for key in ("biastype", "auxtype")
    )
    epilogue = _EPILOGUES[cells["epi"].choice(_EPILOGUES)]
    fields |= epilogue.fields(bias_type, e_type)
    if epilogue.has_e:
        fields["lde"] = fields["ldd"]
    if min(DTYPES[fields[name]].bits for name in ("a_type", "b_type")) <= 8:
        _add_scales(fields, cells)
    return build_problem(fields, lambda _: row.place)


def _add_scales(fields: Fields, cells: Mapping[str, Value]) -> None:
    mode = next((whole(cells[key]).integer(least=0) for key in _SCALE_MODES if key in cells), 0)
    fields |= _SCALES.get(mode, {"extras": (f"scale_mode={mode}",)})
    if is_fp8(fields["d_type"]):
        fields |= {"scale_d": "scalar", "amax": True}


def _type(cell: Value) -> str:
    return _TYPES.get(cell.text.lower()) or cell.element_type()
