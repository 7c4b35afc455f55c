"""This module reads the line that aiter logs for a shape that its tuned tables lack."""

import re
from collections.abc import Iterator

from sweep.core.values import Value
from sweep.core.workload import Entry, Timing
from sweep.readers.aiter import Family, aiter_fields, family_of
from sweep.readers.fields import Fields, build_problem
from sweep.readers.logs.lines import CUT_OFF, LineReader, LoggedCall
from sweep.readers.rocm.bench_calls import LeftOut
from sweep.readers.text.table import column_key

_SHAPE = re.compile(r"(?:B: ?\d+, )?M: ?\d")
_HIT = re.compile(r"is tuned on|using padded_M")
_MISS = re.compile(
    r"(?P<pairs>.*?),? not found tuned(?:/padded)? config in (?P<table>.+?), (?:will|the caller)"
)
_PAIR = re.compile(r"(\w+)(?:[:=] ?| is )'?([\w.]+)'?,? *")
_SIZES = {"m": "m", "n": "n", "k": "k", "b": "batch"}
_TYPES = {"dtype": "dtype", "otype": "d_type"}
_KEYS = {*_SIZES, *_TYPES, "bias", "scaleab", "bpreshuffle", "qdtypew", "gfx", "cunum"}
_TUNED = "tuned"
_ONCE = "aiter logs a shape once in each process, so the calls are not the application's"


class AiterMisses(LineReader):
    """AiterMisses reads each miss as a row of the table that the line names."""

    marker = "shape is "

    def records(self, line: str) -> Iterator[str]:
        for piece in line.split(self.marker)[1:]:
            if miss := _SHAPE.match(piece) and _MISS.match(piece):
                yield miss[0]
            elif _SHAPE.match(piece):
                yield _TUNED if _HIT.search(piece) else ""

    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut:
        if record == _TUNED:
            return LeftOut("aiter has a tuned config for this shape")
        if not (miss := _MISS.match(record)) or _PAIR.sub("", miss["pairs"]):
            return CUT_OFF
        cells = {
            column_key(key): Value(text, key, place) for key, text in _PAIR.findall(miss["pairs"])
        }
        if not cells.keys() >= set("mnk"):
            return CUT_OFF
        if unknown := [cell.name for key, cell in cells.items() if key not in _KEYS]:
            return LeftOut(f"{unknown[0][:60]} is not known, and may change the problem")
        fields: Fields = {
            name: cells[key].integer(least=0) for key, name in _SIZES.items() if key in cells
        }
        if 0 in fields.values():
            return LeftOut("a size is 0")
        fields |= {name: cells[key].element_type() for key, name in _TYPES.items() if key in cells}
        if "bias" in cells:
            fields["bias"] = cells["bias"].boolean()
        family = _family(miss["table"], fields)
        if not (family.bits or family.dtype or "dtype" in fields or "qdtypew" in cells):
            return LeftOut("neither this line nor its table's name says which types it has")
        fields = aiter_fields(cells, place, fields, family, self._defaults, self._workload)
        entry = Entry(build_problem(fields, lambda _: place), Timing(), repeats, from_aiter=True)
        return LoggedCall(entry, [_ONCE])


def _family(table: str, fields: Fields) -> Family:
    if "dtype" in fields:
        return Family()  # such a line says everything itself
    # The batched 8-bit GEMM is the one that names neither its types nor a file.
    return family_of("a8w8" if table == "CKGEMM" and "batch" in fields else table)
