"""This module runs one sweep on Ray, from connecting to storing the last trial."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sweep.core.interrupts import Interrupts
from sweep.core.trials import Outcome, ResumeState
from sweep.core.workload import Workload
from sweep.messages import Ready, Setup
from sweep.providers import AITER, called_for, kind_of
from sweep.report.progress import Progress
from sweep.runtimes.ahead import compiling_ahead
from sweep.schedule.compile_queue import CompileQueue
from sweep.schedule.device_filter import DeviceFilter
from sweep.schedule.scheduler import Scheduler
from sweep.store.folder import COMPILING, Folder
from sweep.store.journal import JournalWriter
from sweep.tensile.build_store import BuildStore

from .connection import cluster_ray, embedded_ray
from .fit_executor import FitExecutor
from .liveness import EmbeddedWatch
from .ray_internals import embedded_processes


@dataclass(frozen=True)
class ClusterConfig:
    """A ClusterConfig says where a sweep runs.

    Without an address that is this machine, with exactly `workers` workers.
    """

    address: str | None
    runtime: str  # or "auto", for whichever GPU a worker finds
    workers: int | None
    devices: Sequence[str]
    device_filter: DeviceFilter
    wait_s: float

    @property
    def sharers(self) -> int:
        """Returns the largest number of workers that share one device's memory."""
        if self.address:
            return 1
        return max(Counter(self.devices).values(), default=self.workers or 1)


def run_sweep(
    workload: Workload,
    setup: Setup,
    cluster: ClusterConfig,
    folder: Folder,
    progress: Progress,
    interrupts: Interrupts,
    resume_states: Mapping[str, ResumeState] | None = None,  # in place of the folder's own
    builds: BuildStore | None = None,  # of the checkout in `setup`
    reuse: Callable[[Ready, Folder, JournalWriter], Mapping[str, Outcome]] = lambda *_: {},
) -> None:
    settled = folder.contents.settled()
    entries = workload.entries.values()
    has_spaces = any(entry.spaces for entry in entries)
    optional, devices = called_for(entries), folder.manifest.devices.values()
    if devices and not any(AITER in each["builds"] for each in devices):
        optional -= {AITER}  # a run that began without it goes on without it
    setup = replace(setup, has_spaces=has_spaces, optional=optional)
    setup.user_code.extend_import_path()  # a grid's constraint runs in the driver
    compile_queue = CompileQueue(builds)
    states = resume_states or folder.resume_states()
    scheduler = Scheduler(workload, setup.settings, states, compile_queue=compile_queue)
    # Ray aborts the process if it is interrupted while it starts or shuts down.
    with interrupts.deferred(), ExitStack() as cleanup:
        watch = EmbeddedWatch({})
        if cluster.address:
            cleanup.enter_context(cluster_ray(cluster.address))
        else:
            if cluster.devices:
                cleanup.enter_context(compiling_ahead(setup.runtime))
            cleanup.enter_context(embedded_ray(cluster.workers or 1, cluster.devices))
            watch = EmbeddedWatch(embedded_processes())
        interrupts.listen()  # Ray has just put its own handler in

        # These import Ray, which must not happen before its environment is set.
        from .compile_pool import CompilePool
        from .driver import Driver
        from .pool import Pool
        from .scaler import ElasticScaler, FixedScaler, PoolScaler

        # An embedded Ray has a scratch home, and libraries keep their caches in the real one.
        environment = {} if cluster.address else {"HOME": os.environ.get("HOME", str(Path.cwd()))}
        pool = Pool(setup, environment)
        if cluster.address:  # an embedded Ray takes its actors along, and may be past answering
            cleanup.callback(pool.close)
        scaler: PoolScaler
        device_filter, wait_s = cluster.device_filter, cluster.wait_s
        if cluster.address:
            jobs = max(len(workload.entries) - max(map(len, settled.values()), default=0), 1)
            on_cpu = setup.runtime == "cpu"
            scaler = ElasticScaler(
                pool, scheduler, progress, device_filter, wait_s, cluster.workers, jobs, on_cpu
            )
        else:
            scaler = FixedScaler(
                pool, scheduler, progress, device_filter, wait_s, cluster.workers or 1
            )
        compilers = CompilePool(
            compile_queue, environment, progress.notice, not cluster.address, setup
        )
        cleanup.callback(compilers.close)
        named = [kind_of(name) for name in setup.settings.providers]
        generates = any(kind.generates_kernels for kind in named) if named else has_spaces
        generates |= any(kind.records_launches for kind in named) or bool(setup.settings.kernels)
        generates |= any(kind_of(name).is_servers for name in setup.optional) and not named
        if (generates or setup.checkout) and setup.runtime != "cpu":
            compilers.start_early()
        scaler.review()  # asks for the workers, which start while the rest is set up
        fits = cleanup.enter_context(closing(FitExecutor()))
        # Entered last, so that it is flushed before anything that could hang is torn down.
        journal = cleanup.enter_context(closing(JournalWriter(folder.contents, folder.guard)))
        driver = Driver(
            scaler,
            workload,
            folder.manifest,
            journal,
            fits,
            compilers,
            lambda ready: reuse(ready, folder, journal),
        )
        driver.run(lambda: interrupts.received, watch.check)
    if builds and (forks := builds.describe()):
        progress.remark(f"{forks}; {compilers.totals.wall_s:,.1f} s of building")
    if compilers.totals.sources:
        progress.remark(str(compilers.totals))
        folder.files.write(COMPILING, json.dumps(asdict(compilers.totals), indent=1).encode())
    if scheduler.done and not (settled or resume_states):
        for pattern in sorted(set(setup.settings.deny) - driver.denied):
            progress.notice(f"--deny {pattern} matched no solution")
