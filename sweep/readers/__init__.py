"""This package reads input files and earlier runs into one Workload.

A file's format is recognised by its content.
"""

import os
from collections.abc import Iterable, Sequence

from sweep.core.errors import InputError
from sweep.core.workload import Workload
from sweep.readers.defaults import NO_DEFAULTS, InputDefaults
from sweep.readers.formats import ReadState, find_format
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
    for name in names:
        if is_run(name):
            read_run(name, state.workload)
            continue
        with open_source(name) as source:
            find_format(source).read(source, state)
    workload = state.workload
    add_groups(state.groups, LooseSizes(state.size_lists, sizes, defaults), workload)
    for option in ("dtype", "trans", "batch", "order"):
        if getattr(defaults, option) and option not in workload.options_used:
            note = f"--{option} has no effect, since the inputs say this themselves"
            if option != "order":
                note += f"; --only {option}=... filters them"
            workload.notes.add(f"--{option}", note)
    return workload
