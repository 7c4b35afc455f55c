"""This module lists the export formats. A new format needs its own file, and a line here."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.core.units import format_bytes
from sweep.exporters.aiter.check import TableReader
from sweep.exporters.aiter.export import AiterExport
from sweep.exporters.aiter.rows import table_in
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.deploy import WinnersExport
from sweep.exporters.hipblaslt import HipblasltFormat
from sweep.exporters.kernel import KernelExport
from sweep.exporters.logic.export import LogicExport
from sweep.exporters.overrides import FileFault, FileReader, Loaded
from sweep.exporters.rocblas import RocblasFormat
from sweep.exporters.servers.export import ServerExport
from sweep.exporters.tensile_csv import TensileCsvExport
from sweep.exporters.tunableop import TunableOpFormat
from sweep.readers.text.source import MOST_TEXT_BYTES, refuse_utf_16
from sweep.servers.aiter_tables import TABLES
from sweep.servers.registry import SERVERS
from sweep.store.stored import StoredRun

LOGIC = "tensile-logic"
FORMATS: dict[str, ExportFormat] = {
    "hipblaslt": WinnersExport(HipblasltFormat),
    "rocblas": WinnersExport(RocblasFormat),
    "tunableop": WinnersExport(TunableOpFormat),
    "aiter": AiterExport(),
    "kernel": KernelExport(),
    "tensile-csv": TensileCsvExport(),
    LOGIC: LogicExport(),
    **{name: ServerExport(name) for name in SERVERS},
}
OVERRIDE_FORMATS = {
    name: each.override_format for name, each in FORMATS.items() if each.override_format
}
_LONE_CR = re.compile(r"\r(?!\n)")
_WRONG_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}


def export_run(
    location: str, name: str, path: Path, like: str | None = None, **given: Any
) -> ExportResult:
    """Writes the run at `location` in the format of this name. `given` holds ExportOptions."""
    if name not in FORMATS:
        raise InputError("--format", f"{name!r} is not a format; {suggest(name, FORMATS)}")
    for option, value in (given | {"like": like}).items():
        if value is not None and option not in FORMATS[name].options:
            flag = f"--{option.replace('_', '-')}"
            raise InputError(flag, f"does not apply to --format {name}; remove it")
    run = StoredRun(location)
    options = ExportOptions(like=load_file(like).loaded if like else None, **given)
    return FORMATS[name].export(run, path, options)


class DeployedFile(NamedTuple):
    """A DeployedFile is a file as its consumer reads it, with its format's name and reader."""

    format: str
    loaded: Loaded
    reader: FileReader


def load_file(path: str) -> DeployedFile:
    try:
        with Path(path).open("rb") as stream:
            data = stream.read(MOST_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror}); check the path") from error
    if len(data) > MOST_TEXT_BYTES:
        raise InputError(path, f"is over {format_bytes(MOST_TEXT_BYTES)}; name the deployed file")
    text = data.decode(errors="replace")
    refuse_utf_16(text, path)
    text, faults = _with_usual_separators(text)
    name, reader = _reader_of(path, _LONE_CR.sub(" ", text).removeprefix("\ufeff"))
    loaded = reader.load(text)
    return DeployedFile(name, replace(loaded, path=path, faults=faults + loaded.faults), reader)


def _reader_of(path: str, text: str) -> tuple[str, FileReader]:
    if table := table_in(path, text):
        return "aiter", TableReader(table, path)
    if "kernelId" in text.partition("\n")[0]:
        names = ", ".join(each.name for each in TABLES)
        raise InputError(path, f"is none of aiter's tables that can be checked: bf16, {names}")
    for name, file_format in OVERRIDE_FORMATS.items():
        if file_format().recognises(text):
            return name, file_format()
    raise InputError(
        path,
        "is not a hipBLASLt or rocBLAS override file, TunableOp's results, aiter's table, "
        "a server's JSON configs or Tensile's library logic in UTF-8; `sweep export` writes those",
    )


def _with_usual_separators(text: str) -> tuple[str, list[FileFault]]:
    """Returns the text with line feeds and commas, and a fault for each that it had otherwise.

    One such cause would hide every other fault, or be blamed on each line in turn.
    """
    faults = []
    if len(_LONE_CR.findall(text)) > text.count("\n"):
        why = (
            "its lines end with a carriage return (CR) alone, which of the consumers only aiter "
            "takes for a line end; save it with LF line ends"
        )
        faults.append(FileFault("line_ending", [1], why))
        text = _LONE_CR.sub("\n", text)
    separator = max((",", *_WRONG_SEPARATORS), key=text.count)
    if separator != ",":
        line = text.count("\n", 0, text.index(separator)) + 1
        why = (
            f"its cells are separated by {_WRONG_SEPARATORS[separator]} ({separator!r}), so each "
            "line is read as one cell; save it with commas"
        )
        faults.append(FileFault("separator", [line], why))
        # A spreadsheet that separates by semicolons writes a decimal comma.
        text = re.sub(r"(?<=\d),(?=\d)", ".", text).replace(separator, ",")
    return text, faults
