"""This package reads input files and earlier runs into one Workload.

A file's format is recognised by its content.
"""

import os
from collections.abc import Iterable, Sequence

from sweep.core.errors import InputError
from sweep.core.workload import Workload
from sweep.readers.defaults import NO_DEFAULTS, InputDefaults
from sweep.readers.formats import ReadState, find_format, read_source
from sweep.readers.model.reader import config_in
from sweep.readers.run import is_run, read_run
from sweep.readers.tensile.size_groups import LooseSizes, add_groups
from sweep.readers.text.source import STANDARD_INPUT, open_source


def read_files(
    paths: Iterable[str | os.PathLike[str]],
    sizes: Sequence[str] = (),
    defaults: InputDefaults = NO_DEFAULTS,
) -> Workload:
    """Reads files and runs into one workload. `sizes` holds the values of `--size`."""
    names, state = [os.fspath(path) for path in paths], ReadState(defaults)
    if names.count(STANDARD_INPUT) > 1:
        raise InputError(STANDARD_INPUT, "standard input can be read only once; name it once")
    for name in map(config_in, names):
        if is_run(name):
            read_run(name, state.workload)
            continue
        with open_source(name) as source:
            read_source(source, find_format(source), state)
    workload = state.workload
    loose = LooseSizes(state.size_lists, sizes, defaults, workload)
    add_groups(state.groups, loose, workload, state.expansions)
    for option in ("dtype", "trans", "batch"):
        if getattr(defaults, option) and option not in workload.options_used:
            workload.notes.add(
                f"--{option}",
                f"--{option} has no effect, since the inputs say this themselves; "
                f"--only {option}=... filters them",
            )
    for option in ("tp", "ep", "tokens"):
        if getattr(defaults.options, option) is not None and option not in workload.options_used:
            raise InputError(
                f"--{option}", "is only for a model; give its config.json, or remove it"
            )
    if sizes:
        workload.column_major["--size"] = "--size"
    if defaults.order:
        _account_for_order(defaults.order, workload)
    return workload


def _account_for_order(order: str, workload: Workload) -> None:
    """Says where `--order` was not obeyed, and refuses it if it was meant for such an input."""
    is_used = "order" in workload.options_used
    for place, what in workload.column_major.items() if order == "row" else ():
        message = (
            f"--order row is only for a bare table of M, N and K, and {what} is always "
            "column-major; for a row-major product, exchange M with N and A with B "
            "(a linear layer is NxMxK, TN)"
        )
        if not is_used:
            raise InputError(place, message)
        workload.notes.add(place, message)
    if not is_used:
        workload.notes.add(
            "--order",
            "--order has no effect, since it is only for a bare table of M, N and K, "
            "and every other format has a fixed order",
        )
