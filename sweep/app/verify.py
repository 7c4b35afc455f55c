"""This module runs `sweep verify`, which checks a run's winners and times them on this machine."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sweep.analysis.verification import Verification, compare_with_reported
from sweep.app.logs import debug_log
from sweep.app.placement import place, session
from sweep.core.errors import InputError, SweepError
from sweep.core.interrupts import Interrupts
from sweep.core.options import Load, RunOptions, Settings
from sweep.core.trials import ProblemResult, ResumeState
from sweep.core.workload import Workload
from sweep.jit.kernel_file import KernelFile
from sweep.messages import Setup
from sweep.providers.loading import UserCode
from sweep.readers.run import stored_workload
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.schedule.device_filter import DeviceFilter
from sweep.schedule.scheduler import ANY_OTHER_MODEL
from sweep.store.folder import Folder, open_folder
from sweep.store.journal import Outcomes
from sweep.store.manifest import describe_sweep, stored_checkout, stored_settings
from sweep.store.manifest_types import StoredDevice
from sweep.store.stored import StoredRun
from sweep.tensile.build_store import BuildStore


def verify(location: str, options: RunOptions) -> list[Verification]:
    """Times the winners against their defaults. It writes to a scratch folder, not the run's."""
    run = StoredRun(location)
    kind = run.manifest["settings"].get("device")
    if kind == "replay":
        raise InputError(run.location, "is a replay, and has nothing to launch; give a real run")
    results = (each for own in run.outcomes.values() for each in own.values())
    if not any(isinstance(each, ProblemResult) and each.winner for each in results):
        raise InputError(run.location, "has no winner yet; run its command again to resume it")

    workload, progress = stored_workload(run), Progress(make_console(stderr=True))
    options = replace(options, device="cpu" if kind == "cpu" else "auto")
    cluster = place(options, DeviceFilter(), progress.notice)
    if cluster.runtime == "cpu" and kind != "cpu":
        raise InputError(run.location, "was measured on a GPU; verify it where that GPU is")
    begun = stored_settings(run.manifest)
    settings = Settings(
        begun.providers,
        deny=begun.deny,
        seed=begun.seed,
        launch_timeout_s=begun.launch_timeout_s,
        kernels=begun.kernels,
        library=begun.library,
        library_digest=begun.library_digest,
    )
    user_code = UserCode.of_this_process()
    if (folder := run.manifest.get("provider_folder")) and Path(folder).is_dir():
        user_code = user_code._replace(folder=folder)
    kernel_files = tuple(KernelFile.read(each, user_code.folder) for each in begun.kernels)
    user_code = user_code._replace(kernel_files=kernel_files)
    setup = Setup(cluster.runtime, settings, user_code, cluster.sharers)
    setup = replace(setup, checkout=stored_checkout(run.manifest))
    builds = BuildStore(run.files) if setup.checkout else None
    states = _resume_states(workload, run.outcomes, options.load)
    with (
        TemporaryDirectory(prefix="sweep-verify-") as path,
        Interrupts() as interrupts,
        open_folder(path, describe_sweep([], workload, settings, cluster.runtime)) as scratch,
        debug_log(scratch.files, progress, options.verbose),
        progress,
    ):
        session.run_sweep(workload, setup, cluster, scratch, progress, interrupts, states, builds)
    if interrupts.received:
        raise KeyboardInterrupt
    return _verifications(run, workload, scratch, progress)


def _verifications(
    run: StoredRun, workload: Workload, scratch: Folder, progress: Progress
) -> list[Verification]:
    """Returns a verification for each of the run's device models that this machine has."""
    stored, now, here = run.outcomes, scratch.contents.outcomes, scratch.manifest.devices
    if not (models := sorted(now.keys() & stored.keys())):
        raise SweepError(
            f"{run.location} has winners for {' and '.join(stored)}, and here is "
            f"{' and '.join(here)}; verify it on the same model of device"
        )
    for model in sorted(stored.keys() - here.keys()):
        progress.notice(f"{model} is not here, so its winners are not verified")
    for model in models:
        for change in _build_changes(run.manifest["devices"][model], here[model]):
            progress.notice(change)
    return [compare_with_reported(workload, model, stored, now) for model in models]


def _to_recheck(result: ProblemResult, load: Load) -> ProblemResult:
    def fresh(part: ProblemResult) -> ProblemResult:
        return replace(part, finalists=(), withdrawn=None, verified=False, reason="")

    return replace(
        fresh(result),
        libraries=tuple(map(fresh, result.libraries)),
        pending="recheck",
        throttles=load == "steady" or (load == "auto" and result.throttles),
    )


def _resume_states(workload: Workload, outcomes: Outcomes, load: Load) -> dict[str, ResumeState]:
    """Returns states in which every problem counts as tuned, so that only rechecks are left."""
    nothing = {problem.id: ProblemResult() for problem in workload.entries}
    states = {ANY_OTHER_MODEL: ResumeState(nothing)}
    for model, own in outcomes.items():
        rechecks = {
            id: _to_recheck(result, load)
            for id, result in own.items()
            if isinstance(result, ProblemResult) and result.winner
        }
        states[model] = ResumeState(nothing | rechecks)
    return states


def _build_changes(stored: StoredDevice, here: StoredDevice) -> Iterator[str]:
    for name, build in here["builds"].items():
        if (was := stored["builds"].get(name, build)) != build:
            yield f"the run was measured with {name} {was}, and this machine has {build}"
