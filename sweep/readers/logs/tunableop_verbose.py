"""This module reads the log that PyTorch writes under PYTORCH_TUNABLEOP_VERBOSE."""

import re
from collections.abc import Iterator
from functools import cached_property

from sweep.core.workload import Entry, Timing
from sweep.readers.logs.lines import CUT_OFF, LineReader, LoggedCall
from sweep.readers.rocm.bench_calls import LeftOut
from sweep.readers.tunableop import read_signature

_OP = r"\b(?P<op>\w*Gemm\w*TunableOp_[\w:<>]+)"
_LOOKUP = re.compile(rf"ResultEntry (?:found )?for {_OP},?(?P<params>\w*)")
_TUNING = re.compile(rf"{_OP}\((?P<params>\w*)(?P<closed>\))?")
_ASSUMED = (
    "a TunableOp signature has no alpha, beta or strides, so they are 1, 0 and packed; "
    "calls are counted only under PYTORCH_TUNABLEOP_VERBOSE=3"
)


class TunableOpVerbose(LineReader):
    """TunableOpVerbose counts each look-up as a call. The lines about tuning only name a GEMM."""

    marker = "TunableOp_"

    def records(self, line: str) -> Iterator[str]:
        if self.marker not in line:
            return
        for found in _LOOKUP.finditer(line):
            yield f"{found['op']},{found['params']},lookup"
        for found in _TUNING.finditer(line):
            yield f"{found['op']},{found['params'] if found['closed'] else ''},tuning"

    @cached_property
    def _has_leading_dimensions(self) -> bool:
        return any("_ld_" in record for record in self._tallies)

    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut | None:
        op, params, event = record.split(",")
        signature = f"{op},{params}"
        if event == "tuning" and f"{signature},lookup" in self._tallies:
            return None
        # A signature that was cut short can look like one of an older release.
        if not params or ("_ld_" not in params and self._has_leading_dimensions):
            return CUT_OFF
        problem, notes = read_signature(op, params, place)
        if not problem:
            return LeftOut("a size is 0")
        calls = repeats if event == "lookup" else 1
        entry = Entry(problem, Timing(), calls, signatures=(signature,))
        return LoggedCall(entry, [*notes, _ASSUMED])
