"""Input files become one Workload. A file's format is told by its content."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sweep.errors import InputError
from sweep.readers.bench import mentions_bench_command, mentions_bench_sizes, read_bench_commands
from sweep.readers.native import read_native
from sweep.readers.sequence import read_sequence
from sweep.readers.yaml_nodes import parse_yaml
from sweep.workload.workload import Workload

# A key begins a line, or stands anywhere in a file that is one line of JSON.
_KEY = r"""(?:^[ \t{]*|\A\{.*, *)["']?(?:%s)["']? *:"""
_SEQUENCE_KEY = re.compile(_KEY % "GeneralSettings|Layers", re.M | re.I)
_NATIVE_KEY = re.compile(_KEY % "problems|sizes|m|n|k", re.M | re.I)
_CONTENT = re.compile(r"^[ \t]*(?!---\s*$)[^# \t\n]", re.M)


def read_files(paths: Iterable[str | os.PathLike[str]]) -> Workload:
    workload = Workload()
    for path in paths:
        _read_text(_load(Path(path)), str(path), workload)
    return workload


def _load(path: Path) -> str:
    try:
        # A log holds whatever the application printed, so stray bytes are no reason to stop.
        text = path.read_text("utf-8-sig", errors="replace")
    except IsADirectoryError as error:
        raise InputError(str(path), f"is a folder; name its files, as in {path / '*'}") from error
    except OSError as error:
        raise InputError(str(path), f"cannot be read ({error.strerror}); check the path") from error
    # Text pasted from a web page has no-break spaces, which YAML would not take for indentation.
    return text.replace("\xa0", " ")


def _read_text(text: str, name: str, workload: Workload) -> None:
    # Commands come first, since an application's output around them can look like anything.
    if mentions_bench_command(text):
        read_bench_commands(text, name, workload)
    elif _SEQUENCE_KEY.search(text):
        read_sequence(parse_yaml(text, name), workload)
    elif _NATIVE_KEY.search(text):
        read_native(parse_yaml(text, name), workload)
    elif mentions_bench_sizes(text):
        read_bench_commands(text, name, workload)
    elif not _CONTENT.search(text):
        state = "holds only comments" if "#" in text else "is empty"
        raise InputError(name, f"{state}; give a file that lists GEMMs")
    else:
        raise InputError(
            name,
            "is not in a known format. Expected UTF-8 text (not UTF-16 or compressed) that holds "
            "rocblas-bench or hipblaslt-bench command lines, a hipblaslt-sequence file "
            "(`Layers:`), or gemm-sweep's YAML (`problems:` or `sizes:`)",
        )
