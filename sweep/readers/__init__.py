"""Input files become one Workload. A file's format is told by its content."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sweep.errors import InputError
from sweep.readers.bench import mentions_bench_command, read_bench_commands
from sweep.readers.native import read_native
from sweep.readers.sequence import read_sequence
from sweep.readers.yaml_nodes import parse_yaml
from sweep.workload.workload import Workload

_SEQUENCE_KEY = re.compile(r"^[ \t{]*[\"']?(GeneralSettings|Layers)[\"']? *:", re.M | re.I)
_NATIVE_KEY = re.compile(r"^[ \t{]*[\"']?(problems|sizes|m)[\"']? *:", re.M | re.I)


def read_files(paths: Iterable[str | os.PathLike[str]]) -> Workload:
    workload = Workload()
    for path in paths:
        _read_text(_load(Path(path)), str(path), workload)
    return workload


def _load(path: Path) -> str:
    try:
        # A log holds whatever the application printed, so stray bytes are no reason to stop.
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(str(path), f"cannot be read ({error.strerror}); check the path") from error


def _read_text(text: str, name: str, workload: Workload) -> None:
    if _SEQUENCE_KEY.search(text):
        read_sequence(parse_yaml(text, name), workload)
    elif mentions_bench_command(text):
        read_bench_commands(text, name, workload)
    elif _NATIVE_KEY.search(text):
        read_native(parse_yaml(text, name), workload)
    elif not text.strip():
        raise InputError(name, "is empty; give a file that lists GEMMs")
    else:
        raise InputError(
            name,
            "is not in a known format. Expected UTF-8 text (not UTF-16 or compressed) that holds "
            "rocblas-bench or hipblaslt-bench command lines, a hipblaslt-sequence file "
            "(`Layers:`), or gemm-sweep's YAML (`problems:` or `sizes:`)",
        )
