"""The entry points that measure, and the one place that reaches into `actors`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, cast, get_args

from sweep.display.console import make_console, say
from sweep.display.old_winners import old_winner_notices
from sweep.display.progress import Progress
from sweep.display.summary import print_summary
from sweep.errors import InputError, SweepError
from sweep.exports.tensile_csv import store_tensile_csv
from sweep.interrupts import Interrupts
from sweep.options import option, override_timing, read_given, read_share, search_settings
from sweep.providers import check_provider_names
from sweep.readers.run import favour_run, shown
from sweep.request import (
    choose_gpus,
    cluster_address,
    load_workload,
    local_devices,
    output_location,
)
from sweep.schedule.pins import Pins
from sweep.settings import Load, Protocol, SearchName, Settings, Validation
from sweep.store.folder import Folder, open_folder
from sweep.store.manifest import describe_sweep, fingerprint
from sweep.store.merge import merge
from sweep.store.run import Run, open_run
from sweep.tasks import Setup
from sweep.trials import Verdict
from sweep.units import count, parse_duration_s
from sweep.verify import Recheck, Verification
from sweep.workload.workload import Workload

DeviceChoice = Literal["auto", "hip", "cuda", "cpu"]
PathLike = str | os.PathLike[str]
_WAIT = "20m"


def _many(given: PathLike | Sequence[PathLike]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(each) for each in listed)


def run(
    inputs: PathLike | Sequence[PathLike] = (),
    output: PathLike | None = None,
    *,
    sizes: str | Sequence[str] = (),
    dtype: str | None = None,
    trans: str | None = None,
    batch: int | None = None,
    order: Literal["row", "column"] | None = None,
    only: str | Sequence[str] = (),
    device: DeviceChoice = "auto",
    workers: int | None = None,
    address: str | None = None,
    arch: str | Sequence[str] = (),
    accelerator: str | Sequence[str] = (),
    wait: str | float = _WAIT,
    providers: str | Sequence[str] = (),
    deny: str | Sequence[str] = (),
    from_run: PathLike | Sequence[PathLike] = (),
    search: SearchName | None = None,
    max_trials: int | None = None,
    budget: str | float | None = None,
    top: str | float | None = None,
    protocol: Protocol = "race",
    validate: Validation | None = None,
    load: Load = "auto",
    cold: int | None = None,
    hot: int | None = None,
    rotating_mib: int | None = None,
    workspace_mib: int | None = None,
    launch_timeout: str | float = Settings.launch_timeout_s,
    seed: int = 0,
    quiet: bool = False,
) -> Run:
    """Find each problem's winner. The arguments are the options of `sweep run`.

    Raises SweepError for bad input or set-up, and KeyboardInterrupt if it is told to stop.
    Either way, what was measured is stored, and the same call resumes.
    """
    from actors.venue import Venue, run_sweep

    paths = _many(inputs)
    workload = load_workload(
        paths, _many(sizes), read_given(dtype, trans, batch, order), _many(only)
    )
    for old_run in _many(from_run):
        favour_run(old_run, workload)
    override_timing(workload, cold, hot, rotating_mib, workspace_mib)
    validate = validate or workload.wishes.validate or Settings.validate
    settings = replace(
        search_settings(search or workload.wishes.search, max_trials, seed),
        providers=_many(providers),
        protocol=cast(Protocol, option("protocol", protocol).choice(get_args(Protocol))),
        validate=cast(Validation, option("validate", validate).choice(get_args(Validation))),
        load=cast(Load, option("load", load).choice(get_args(Load))),
        deny=tuple(sorted(_many(deny))),
        budget_s=None if budget is None else parse_duration_s(str(budget), "--budget"),
        top=None if top is None else read_share("top", top, barred=0),
        launch_timeout_s=parse_duration_s(str(launch_timeout), "--launch-timeout"),
    )
    runtime = option("device", device).choice(get_args(DeviceChoice))
    workers = None if workers is None else option("workers", workers).integer(most=100_000)
    pins = choose_gpus(workload, runtime, _many(arch), _many(accelerator))
    wait_s = parse_duration_s(str(wait), "--wait")
    address = cluster_address(address)

    console = make_console(stderr=True, quiet=quiet)
    progress = Progress(console)
    for line in [
        *(f"left out: {each}" for each in workload.skipped.lines()),
        *workload.notes.lines(),
    ]:
        progress.notice(line)
    devices: list[str] = []
    sharers = 1
    if not address:
        if accelerator:
            raise InputError(
                "--accelerator", "selects nodes of a cluster; on one machine use --arch"
            )
        runtime, workers, devices, sharers = local_devices(runtime, workers, pins, progress.notice)
    if runtime == "cpu" and pins.asked:
        raise SweepError(
            f"{pins} is asked for, but this would run on the CPU; "
            "drop --arch, or run where that GPU is"
        )
    check_provider_names(settings.providers, None if runtime == "auto" else runtime)

    names, from_names = (list(map(shown, each)) for each in (paths, _many(from_run)))
    kind = "cpu" if runtime == "cpu" else "gpu"
    described = describe_sweep(names, workload, settings, kind, from_names)
    if any(":" in name for name in settings.providers):
        described["provider_folder"] = str(Path.cwd())  # for `sweep verify`, from anywhere
    location = output_location(
        os.fspath(output or ""), names, fingerprint(described), progress.notice
    )
    venue = Venue(address, workers, devices, pins, wait_s)
    with Interrupts() as interrupts, open_folder(location, described) as folder:
        _announce(folder, workload, progress)
        setup = Setup(runtime, folder.manifest.settings, str(Path.cwd()), sharers)
        try:
            with progress:
                run_sweep(workload, setup, venue, folder, progress, interrupts)
        except SweepError:
            if progress.trials:
                with suppress(SweepError):  # the first fault is the one to report
                    merge(folder.contents, workload)
            raise
        winners, sequences = merge(folder.contents, workload)
        if workload.wishes.tensile_csv:
            problems = {problem.id: problem for problem in workload.entries}
            wanted = workload.wishes.winner_columns
            for line in store_tensile_csv(folder.files, problems, winners, wanted):
                say(console, f"Tensile's result CSV is {line}")
    if interrupts.received:
        say(
            console,
            f"Stopped. What was measured is in {folder.files.location}; the same command resumes.",
        )
        raise KeyboardInterrupt

    print_summary(make_console(quiet=quiet), workload, winners, sequences)
    for line in old_winner_notices(workload, folder.contents.outcomes):
        progress.notice(line)
    _name_unfinished(folder, workload, progress)
    say(console, f"Results are in {folder.files.location}")
    return open_run(location)


def verify(
    location: str, load: str, workers: int | None, address: str | None
) -> list[Verification]:
    """Time a run's winners against their defaults here. The arguments are `sweep verify`'s."""
    from actors.venue import Venue, run_sweep

    recheck = Recheck(location, cast(Load, option("load", load).choice(get_args(Load))))
    workers = None if workers is None else option("workers", workers).integer(most=100_000)
    workload, setup, pins = recheck.workload, recheck.setup, Pins((), ())
    progress, devices = Progress(make_console(stderr=True)), list[str]()
    if not (address := cluster_address(address)):
        runtime, workers, devices, sharers = local_devices(
            setup.runtime, workers, pins, progress.notice
        )
        if runtime == "cpu" and setup.runtime != "cpu":
            raise InputError(shown(location), "was measured on a GPU; verify it where that GPU is")
        setup = replace(setup, runtime=runtime, sharers=sharers)
    venue = Venue(address, workers, devices, pins, parse_duration_s(_WAIT, "--wait"))
    described = describe_sweep([], workload, setup.settings, setup.runtime)
    with (
        TemporaryDirectory(prefix="sweep-verify-") as scratch,
        Interrupts() as interrupts,
        open_folder(scratch, described) as folder,
        progress,
    ):
        run_sweep(workload, setup, venue, folder, progress, interrupts, recheck.pasts)
    if interrupts.received:
        raise KeyboardInterrupt
    return recheck.results(folder, progress.notice)


def _announce(folder: Folder, workload: Workload, progress: Progress) -> None:
    ids = {problem.id for problem in workload.entries}
    finished = sum(
        id in ids and isinstance(outcome, Verdict) and not outcome.is_quick
        for outcomes in folder.contents.timed().values()
        for id, outcome in outcomes.items()
    )
    if folder.manifest.resumed:
        progress.notice(
            f"resuming {folder.files.location}, where {count(finished, 'problem')} finished"
        )
    for name in folder.contents.torn:
        progress.notice(
            f"trials/{name} is damaged and is passed over; its unfinished work is redone"
        )


def _name_unfinished(folder: Folder, workload: Workload, progress: Progress) -> None:
    """The device models that an earlier run began, and this one did not meet."""
    for model, outcomes in folder.contents.outcomes.items():
        if len(outcomes) < len(workload.entries) + len(workload.sequences):
            progress.notice(f"{model} is unfinished; run the same command where that GPU is")
