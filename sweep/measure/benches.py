"""Keeps a few problems set up, so that a GPU can turn to another while a model is being fitted."""

import random
from typing import NamedTuple

from sweep.measure.bench import Bench
from sweep.measure.buffers import require_measurable
from sweep.measure.heats import HeatRunner
from sweep.measure.lineup import Shortlist
from sweep.measure.station import Station
from sweep.workload.workload import Entry

MOST_OPEN = 3
# Others stay only where memory is plentiful, so that they never cost a problem its rotation.
_PLENTY = 2


class Workbench(NamedTuple):
    bench: Bench
    runner: HeatRunner
    shuffler: random.Random


class Benches:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._open: dict[Entry, Workbench] = {}  # the longest unused first

    def get(self, entry: Entry, shortlist: Shortlist | None = None) -> Workbench:
        if entry in self._open and self._open[entry].bench.lineup.shortlist != shortlist:
            self.close(entry)
        if not (found := self._open.pop(entry, None)):
            while self._open and (len(self._open) >= MOST_OPEN or not self._has_plenty(entry)):
                self.close(next(iter(self._open)))
            bench = Bench(
                self._station,
                entry.problem,
                entry.timing,
                spaces=entry.spaces,
                from_rocblas=entry.from_rocblas,
                favourites=entry.favourites,
                shortlist=shortlist,
            )
            shuffler = random.Random(f"{self._station.settings.seed} {entry.problem.id}")
            found = Workbench(bench, HeatRunner(bench, shuffler), shuffler)
        self._open[entry] = found
        return found

    def _has_plenty(self, entry: Entry) -> bool:
        station = self._station
        require_measurable(problem := entry.problem.for_arch(station.runtime.device.arch))
        footprint = station.footprint(problem, entry.timing)
        needed_bytes = footprint.fixed_bytes + footprint.copy_bytes
        needed_bytes += station.rotating_bytes(entry.timing)
        return station.runtime.free_bytes() > _PLENTY * station.sharers * needed_bytes

    def close(self, entry: Entry | None = None) -> None:
        """One problem's bench, or all."""
        for each in [entry] if entry else list(self._open):
            self._open.pop(each).bench.close()
