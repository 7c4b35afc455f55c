"""This module reads a script or a log in one pass. It may hold bench commands and profile rows."""

from collections.abc import Iterator

from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.rocm.bench import mentions_bench_command, read_bench_commands
from sweep.readers.rocm.profile import ProfileRows, mentions_profile_rows
from sweep.readers.rocm.shell import plain_lines
from sweep.readers.text.source import InputText


def is_log(text: str) -> bool:
    # TunableOp can end its lines with a profile row, after this word.
    return mentions_bench_command(text) or (
        ",BLAS_PARAMS:" not in text and mentions_profile_rows(text)
    )


def read_log(source: InputText, defaults: InputDefaults, workload: Workload) -> None:
    rows = ProfileRows(source.name, defaults)

    def other_lines() -> Iterator[str]:
        is_row = False
        for number, line in enumerate(plain_lines(source.blocks()), start=1):
            # Only a row's own continuation may lack a brace.
            is_row = (is_row or "{" in line or "}" in line) and rows.take(number, line)
            yield "" if is_row and "-bench" not in line else line

    commands = read_bench_commands(other_lines(), source.name, workload)
    rows.add_to(workload, commands)
