"""This module reads a ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH file as the problems it was tuned for."""

import re
from collections.abc import Iterator, Mapping

from sweep.core.errors import InputError
from sweep.core.fields import READ_FIELD, TRANSPOSES
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.workload import Timing, Workload
from sweep.readers.fields import Fields, build_problem
from sweep.readers.text.table import column_key, header_keys, table_rows, whole
from sweep.readers.text.table_damage import is_usable

STRIDES = ("stride_a", "stride_b", "stride_c")
_HEAD = ("transA", "transB", "M", "N", "batch_count", "K", "alpha", "beta", "lda", "ldb", "ldc")
_TAIL = ("input_type", "output_type", "compute_type", "solution_index")
LAYOUTS = {15: (*_HEAD, *_TAIL), 18: (*_HEAD, *STRIDES, *_TAIL)}  # by the number of fields
_FIELDS = {name: name.lower() for name in (*_HEAD[2:], *STRIDES, "compute_type")}
_FIELDS |= {"batch_count": "batch", "input_type": "dtype", "output_type": "d_type"}
_IDENTIFYING_KEYS = {"transa", "inputtype", "outputtype", "computetype"}
_ROW = re.compile(r"^[NTC],[NTC](?:,[-+.0-9e]+){9,12}(?:,\w+){3},-?[0-9]+\r?$", re.M)


def is_rocblas_override(text: str) -> bool:
    return bool(_ROW.search(text)) or _IDENTIFYING_KEYS.issubset(header_keys(text))


def read_row(cells: Mapping[str, str], place: str) -> Problem:
    if missing := [name for name in LAYOUTS[15][:-1] if not cells.get(name)]:
        raise InputError(place, f"this row has no {', '.join(missing)}; complete or remove it")
    values = {title: Value(text.strip(), title, place) for title, text in cells.items() if text}
    fields: Fields = {
        name: READ_FIELD[name](value if name in ("alpha", "beta") else whole(value))
        for title, name in _FIELDS.items()
        if (value := values.get(title))
    }
    fields["trans"] = "".join(values[name].choice(TRANSPOSES) for name in _HEAD[:2])
    # D is C.
    fields |= {name[:-1] + "d": fields[name] for name in ("ldc", "stride_c") if name in fields}
    return build_problem(fields, lambda _: place)


def _rows(text: str, file: str, workload: Workload) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row's place and its cells by title.

    Cells are taken by position, as rocBLAS takes them, unless a spreadsheet has changed the file so
    that only the header identifies them.
    """
    titles, keys = {column_key(title): title for title in LAYOUTS[18]}, header_keys(text)
    in_order = tuple(map(titles.get, keys)) in LAYOUTS.values()
    if keys and not (in_order and _ROW.search(text)):
        for row in table_rows(text, file):
            if not row.is_text and is_usable(row, titles, workload):
                yield row.place, {titles.get(key, key): c.text for key, c in row.cells.items()}
        return
    for number, line in enumerate(lines := text.split("\n"), start=1):
        fields = line.strip().rstrip(",").split(",")
        is_header = column_key(fields[0]) == "transa"
        if number == len(lines) > 1 and fields[0] in TRANSPOSES and not _ROW.match(line.strip()):
            workload.skipped.add(f"{file}:{number}", "the file ends within this row")
        elif len(fields) in LAYOUTS and not line.startswith("#") and not is_header:
            yield f"{file}:{number}", dict(zip(LAYOUTS[len(fields)], fields, strict=True))
        elif len(fields) > 1 and fields[0] in TRANSPOSES:
            raise InputError(
                f"{file}:{number}",
                f"this row has {len(fields)} fields; write 15, or 18 with the strides",
            )


def read_rocblas_override(text: str, file: str, workload: Workload) -> None:
    seen = set()
    for place, cells in _rows(text, file, workload):
        # One problem may have a row for gemm and another for gemm_ex.
        problem = read_row(cells, place)
        workload.add(problem, Timing(), calls=0 if problem in seen else 1, from_rocblas=True)
        seen.add(problem)
    workload.notes.add(file, "an override file records no calls, so each problem counts once")
