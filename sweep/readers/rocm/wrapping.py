"""This module recognises a bench command that a terminal or an editor broke over two lines.

The first part is often a valid command for another problem, such as one with `-k 38` for `-k 3840`.
The parts are not joined, since a space at the break may have been lost.
"""

import re
from itertools import takewhile

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.workload import Timing
from sweep.readers.rocm.bench_calls import BenchCall
from sweep.readers.rocm.bench_options import is_option, read_call

_OPTION = re.compile(r"--?(?:[a-zA-Z]|$)")


def seems_wrapped(library: str, arguments: str, below: str) -> bool:
    """Says whether the line below a command's arguments reads as more of them."""
    words, own = below.split(), arguments.split()
    if not words or not own:
        return False
    has_long_option = any(word[:2] == "--" and is_option(library, word) for word in words)
    # These words would complete the command's last option.
    loose = list(takewhile(lambda word: not _OPTION.match(word), words))
    if not loose:
        return has_long_option or is_option(library, words[0])
    if len(loose) > 1 and not is_option(library, own[-1] + loose[0]):
        return False
    for gap in [" "] if below[0].isspace() else ["", " "]:
        if len(words) > len(loose) and _meaning(library, arguments + gap + below):
            return True
        # The line below may itself be broken, so only its beginning is tried.
        joined = _meaning(library, arguments + gap + " ".join(loose))
        if joined and (has_long_option or joined != _meaning(library, arguments)):
            return True
    return False


def _meaning(library: str, arguments: str) -> tuple[Problem, Timing] | None:
    try:
        call = read_call(library, arguments.split(), "")
    except InputError:
        return None
    return (call.problem, call.timing) if isinstance(call, BenchCall) else None
