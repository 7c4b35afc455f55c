"""One sweep on Ray, from connecting to the last stored trial."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from actors.connection import cluster_ray, embedded_ray
from actors.thinkers import Thinkers
from sweep.display.progress import Progress
from sweep.interrupts import Interrupts
from sweep.providers import KERNEL, called_for
from sweep.runtimes.ahead import compiling_ahead
from sweep.schedule.backlog import Backlog
from sweep.schedule.lane import Past
from sweep.schedule.pins import Pins
from sweep.schedule.scheduler import Scheduler
from sweep.store.folder import Folder
from sweep.store.journal import JournalWriter
from sweep.tasks import Setup
from sweep.workload.workload import Workload

_COMPILING = "compiling.json"


@dataclass(frozen=True)
class Venue:
    """Where a sweep runs. Without an address it is this machine, with exactly `workers`."""

    address: str | None
    workers: int | None
    devices: Sequence[str]
    pins: Pins
    wait_s: float


def run_sweep(
    workload: Workload,
    setup: Setup,
    venue: Venue,
    folder: Folder,
    progress: Progress,
    interrupts: Interrupts,
    pasts: Mapping[str, Past] | None = None,  # in place of the folder's own
) -> None:
    settled = folder.contents.settled()
    entries = workload.entries.values()
    has_spaces = any(entry.spaces for entry in entries)
    setup = replace(setup, has_spaces=has_spaces, optional=called_for(entries))
    backlog = Backlog()
    scheduler = Scheduler(workload, setup.settings, pasts or folder.pasts(), backlog=backlog)
    with ExitStack() as cleanup:
        if venue.address:
            cleanup.enter_context(cluster_ray(venue.address))
        else:
            if venue.devices:
                cleanup.enter_context(compiling_ahead(setup.runtime))
            cleanup.enter_context(embedded_ray(venue.workers or 1, venue.devices))
        interrupts.listen()  # Ray has just put its own handler in

        # These import Ray, which must not happen before its environment is set.
        from actors.builders import Builders
        from actors.driver import Driver
        from actors.pool import Pool
        from actors.staffing import ElasticStaffing, FixedStaffing, Staffing

        # An embedded Ray has a scratch home, and libraries keep their caches in the real one.
        environment = {} if venue.address else {"HOME": os.environ.get("HOME", str(Path.cwd()))}
        pool = cleanup.enter_context(closing(Pool(setup, environment)))
        common = pool, scheduler, progress, venue.pins, venue.wait_s
        staffing: Staffing
        if venue.address:
            jobs = max(len(workload.entries) - max(map(len, settled.values()), default=0), 1)
            staffing = ElasticStaffing(*common, venue.workers, jobs, setup.runtime == "cpu")
        else:
            staffing = FixedStaffing(*common, venue.workers or 1)
        builders = Builders(backlog, environment, progress.notice, embedded=not venue.address)
        cleanup.callback(builders.close)
        named = setup.settings.providers
        if setup.runtime != "cpu" and (KERNEL in named or (setup.has_spaces and not named)):
            builders.start_early()
        staffing.review()  # asks for the workers, which start while the rest is set up
        thinkers = cleanup.enter_context(closing(Thinkers()))
        # Entered last, so that it is flushed before anything that could hang is torn down.
        journal = cleanup.enter_context(closing(JournalWriter(folder.contents, folder.guard)))
        driver = Driver(staffing, workload, folder.manifest, journal, thinkers, builders)
        driver.run(lambda: interrupts.received)
    if builders.tally.texts:
        progress.remark(str(builders.tally))
        folder.files.write(_COMPILING, json.dumps(asdict(builders.tally), indent=1).encode())
    if scheduler.done and not (settled or pasts):
        for pattern in sorted(set(setup.settings.deny) - driver.denied):
            progress.notice(f"--deny {pattern} matched no solution")
