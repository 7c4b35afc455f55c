"""This module reads and writes library logic, which tells a library each size's solution."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sweep.core.errors import InputError
from sweep.tensile.checkout import CLASSIC, LITE
from sweep.tensile.generator import Generator
from sweep.tensile.yaml_data import Document, dump_yaml, load_yaml

EQUALITY = "Equality"  # the kind of table that serves only its own sizes
KINDS_WITHOUT_SIZES = "FreeSize", "Prediction", "Range"
Fields = dict[str, Any]
Size = tuple[int, int, int, int]  # m, n, batch and k

_LIST_FORM = re.compile(r"(?:[ \t]*(?:#.*|---)?\n)*+-[ \t{]+MinimumRequiredVersion *:")
_MAPPING_KEYS = [
    re.compile(rf"^(?:{keys}) *:", re.M)
    for keys in ("ScheduleName|ArchitectureName", "Solutions|ExactLogic|Library|LibraryType")
]
_LIST_KEYS = (
    *("MinimumRequiredVersion", "ScheduleName", "ArchitectureName", "DeviceNames", "ProblemType"),
    *("Solutions", "IndexOrder", "ExactLogic", "RangeLogic"),
)
_TOP_ITEM = re.compile(r"^-\s", re.M)
_EQUALITY = re.compile(r"^(?:-|LibraryType:| +distance:) +Equality\s*$", re.M)
_TELLING_CHARACTERS = 2**20
_REMEDY = "restore the file that Tensile wrote"


class Header(NamedTuple):
    """A Header says which GPUs and which kind of GEMM a logic file serves."""

    version: str
    schedule: str
    architecture: str | Fields  # as the list form has it: a name, or that with CUCount or IsAPU
    devices: list[str]
    problem_type: Fields

    @property
    def conditions(self) -> Fields:
        """Returns what a GPU needs besides the architecture."""
        stated = self.architecture if isinstance(self.architecture, dict) else {}
        return {k: v for k, v in stated.items() if k != "Architecture" and v is not None}

    @property
    def arch(self) -> str:
        stated = self.architecture
        return str(stated.get("Architecture") if isinstance(stated, dict) else stated)

    @property
    def generator(self) -> Generator:
        return LITE if self.problem_type.keys() & {"UseBias", "ActivationType"} else CLASSIC


class Row(NamedTuple):
    """A Row is one line of a logic file's table."""

    key: list[int]  # m, n, batch and k, and perhaps ldd, ldc, lda and ldb
    position: int  # in the file's solutions
    line: int


@dataclass(frozen=True)
class Logic:
    """A Logic is a library logic file, in either of its forms."""

    document: Document
    header: Header
    solutions: list[Fields]
    defaults: Fields  # that a solution may omit
    rows: list[Row]
    malformed_rows: list[int]  # their lines
    kind: Any  # of table, where its loader looks for that

    def whole_solution(self, position: int) -> Fields:
        """Returns a solution with all that it leaves to the rest of the file."""
        return self.defaults | self.solutions[position] | {"ProblemType": self.header.problem_type}

    def solution_name(self, position: int) -> str:
        solution = self.solutions[position]
        return str(solution.get("SolutionNameMin") or solution.get("KernelNameMin") or "")


def is_logic(text: str) -> bool:
    head = text[:_TELLING_CHARACTERS]
    return bool(_LIST_FORM.match(head)) or all(keys.search(head) for keys in _MAPPING_KEYS)


def _as_mapping(document: Document) -> Fields:
    if isinstance(data := document.data, dict):
        conditions = {key: data[key] for key in ("CUCount", "IsAPU") if data.get(key) is not None}
        arch = data.get("ArchitectureName")
        return data | {
            "ArchitectureName": {"Architecture": arch, **conditions} if conditions else arch
        }
    if not isinstance(data, list) or not isinstance(data[0], dict):
        raise InputError(document.file, f"is not library logic; {_REMEDY}")
    if len(data) > 1 and isinstance(data[1], dict):
        raise InputError(
            document.file,
            "lists the solutions of a benchmark step, and is not library logic; "
            "give its config, or a file of 3_LibraryLogic",
        )
    return dict(zip(_LIST_KEYS, data, strict=False)) | data[0]


def _header(fields: Fields, file: str) -> Header:
    kinds: dict[str, Any] = {
        "ScheduleName": str,
        "ArchitectureName": str | dict,
        "ProblemType": dict,
    }
    for key, kind in kinds.items():
        if not isinstance(fields.get(key), kind):
            raise InputError(file, f"has no {key} where library logic has it; {_REMEDY}")
    version, devices = str(fields.get("MinimumRequiredVersion")), fields.get("DeviceNames") or []
    return Header(
        version, fields["ScheduleName"], fields["ArchitectureName"], devices, fields["ProblemType"]
    )


def _row(item: Any, line: int) -> Row | None:
    match item:
        case [list(key), [int(position), *_]] if all(type(each) is int for each in key):
            return Row(key, position, line) if len(key) in (3, 4, 7, 8) and min(key) >= 0 else None
    return None


def parse_logic(text: str, file: str) -> Logic:
    document = load_yaml(text, file)
    fields = _as_mapping(document)
    header = _header(fields, file)
    if isinstance(data := document.data, list):
        if len(data) < len(_LIST_KEYS):
            raise InputError(
                file, f"ends after {_LIST_KEYS[len(data) - 1]}, so it is cut off; {_REMEDY}"
            )
        position = header.generator.kind_position
        table, kind = fields["ExactLogic"], data[position] if len(data) > position else None
    elif isinstance(library := fields.get("Library"), dict):
        table, kind = library.get("table"), library.get("distance")
    else:
        table, kind = fields.get("ExactLogic"), fields.get("LibraryType")
    solutions, defaults = fields.get("Solutions"), fields.get("DefaultSolution") or {}
    if not isinstance(solutions, list) or not all(
        isinstance(s, dict) for s in (*solutions, defaults)
    ):
        raise InputError(file, f"has no list of solutions where library logic has it; {_REMEDY}")
    if kind in KINDS_WITHOUT_SIZES or table is None:
        table = []
    if not isinstance(table, list):
        raise InputError(file, f"has no table of sizes where library logic has it; {_REMEDY}")
    lines = [document.line(item if isinstance(item, list) else table) for item in table]
    rows = list(map(_row, table, lines))
    malformed = [line for line, row in zip(lines, rows, strict=True) if not row]
    return Logic(document, header, solutions, defaults, list(filter(None, rows)), malformed, kind)


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(str(path), f"cannot be read ({error.strerror}); check the path") from error


def is_logic_file(path: Path) -> bool:
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as stream:
        return is_logic(stream.read(_TELLING_CHARACTERS))
    return False


def load_logic(path: Path) -> Logic:
    return parse_logic(_text_of(path), str(path))


def load_header(path: Path) -> tuple[Header, bool] | None:
    """Returns a logic file's header, and whether it is Equality, without parsing the rest."""
    if not is_logic(text := _text_of(path)):
        return None
    starts = [found.start() for found in _TOP_ITEM.finditer(text)] if _LIST_FORM.match(text) else []
    end = _LIST_KEYS.index("Solutions")
    document = load_yaml(text[: starts[end]] if len(starts) > end else text, str(path))
    return _header(_as_mapping(document), str(path)), bool(_EQUALITY.search(text))


def logic_text(header: Header, solutions: Sequence[Fields], rows: Mapping[Size, int]) -> str:
    """Returns Equality logic in the list form, which every revision reads."""
    numbered = [each | {"SolutionIndex": position} for position, each in enumerate(solutions)]
    table = [[list(size), [position, 0.0]] for size, position in rows.items()]
    items: list[Any] = [{"MinimumRequiredVersion": header.version}, *header[1:], numbered]
    items += [[2, 3, 0, 1], table, None, None, "DeviceEfficiency"]
    padding = [None] * (header.generator.kind_position - len(items))
    return dump_yaml([*items, *padding, EQUALITY])


def new_header(generator: Generator, version: str, arch: str, problem_type: Fields) -> Header:
    """Returns a header for every GPU of an architecture. The loaders ignore the device names."""
    return Header(version, generator.schedule(arch), arch, ["Device 0049"], problem_type)
