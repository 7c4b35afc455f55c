"""This module reads a script or a log in one pass. It may hold any mix of the kinds of line."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from sweep.core.workload import Workload
from sweep.readers.defaults import NO_DEFAULTS, InputDefaults
from sweep.readers.expansion import Expansions
from sweep.readers.logs.aiter_misses import AiterMisses
from sweep.readers.logs.bench_results import BenchResults
from sweep.readers.logs.hipblaslt_trace import HipblasltTrace
from sweep.readers.logs.lines import LineReader
from sweep.readers.logs.rocblas_trace import RocblasTrace
from sweep.readers.logs.tunableop_verbose import TunableOpVerbose
from sweep.readers.rocm.bench import mentions_bench_command, read_bench_commands
from sweep.readers.rocm.profile import ProfileRows, mentions_profile_rows
from sweep.readers.rocm.shell import plain_lines
from sweep.readers.text.source import InputText

# Each says less about a call than those before it, and all say less than commands and rows.
_READERS: tuple[type[LineReader], ...] = (
    HipblasltTrace,
    RocblasTrace,
    BenchResults,
    TunableOpVerbose,
    AiterMisses,
)


def is_log(text: str) -> bool:
    return (
        mentions_bench_command(text)
        # TunableOp can end its lines with a profile row, after this word.
        or (",BLAS_PARAMS:" not in text and mentions_profile_rows(text))
        or any(_has_line(kind("", NO_DEFAULTS, Workload()), text) for kind in _READERS)
    )


def _has_line(reader: LineReader, text: str) -> bool:
    return reader.may_be_in(text) and any(reader.take(1, line) for line in plain_lines([text]))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would search a long log's objects for cycles in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def read_log(
    source: InputText, defaults: InputDefaults, workload: Workload, expansions: Expansions
) -> None:
    rows = ProfileRows(source.name, defaults)
    readers = [kind(source.name, defaults, workload) for kind in _READERS]
    active: list[LineReader] = []  # most logs have none, and their lines are spared the tests

    def blocks() -> Iterator[str]:
        for block in source.blocks():
            active.extend([r for r in readers if r not in active and r.may_be_in(block)])
            yield block

    def other_lines() -> Iterator[str]:
        is_row = False
        for number, line in enumerate(plain_lines(blocks()), start=1):
            is_taken = False
            for reader in active:
                is_taken |= reader.take(number, line)
            # Only a row's own continuation may lack a brace.
            is_row = (is_row or "{" in line or "}" in line) and rows.take(number, line)
            yield "" if (is_row or is_taken) and "-bench" not in line else line

    commands = read_bench_commands(other_lines(), source.name, workload)
    rows.count(expansions)

    def add_problems() -> None:
        listed = [entry.problem for entry in commands] + rows.add_to(workload, commands)
        for reader in readers:
            listed += reader.add_problems(listed)

    expansions.submit(add_problems)
