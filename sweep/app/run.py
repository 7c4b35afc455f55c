"""This module runs `sweep run` and `sweep.run`, from the inputs to a finished run folder."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from sweep.app.inputs import announce_notes, load_workload, providers_of_files
from sweep.app.kernel_check import check_kernel_files, local_arch
from sweep.app.lifecycle import run_in_folder
from sweep.app.placement import choose_gpus, place, session
from sweep.app.reuse import Reuse
from sweep.app.tensile import WITHOUT_CHECKOUT, open_builds, review_spaces, with_identities
from sweep.core.errors import InputError
from sweep.core.interrupts import Interrupts
from sweep.core.options import OPTIONS, RunOptions
from sweep.core.problem import Problem
from sweep.jit.kernel_file import KernelFile
from sweep.messages import Setup
from sweep.providers.loading import UserCode, check_provider_names, pack_provider
from sweep.providers.tensile import needs_amd_gpu
from sweep.readers.run import shown, warm_start_from
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.store.folder import Folder
from sweep.store.manifest import describe_sweep
from sweep.store.run import Run, public_run
from sweep.tensile.discovery import open_checkout

PathLike = str | os.PathLike[str]
Input = PathLike | Problem | tuple[int, ...]  # a tuple is m, n, k and perhaps the batch


def run(
    inputs: Input | Iterable[Input] = (),
    output: PathLike | None = None,
    *,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Finds each problem's winner. The keywords are the options of `sweep run`.

    `inputs` takes paths, `Problem` objects and size tuples, and `providers` takes classes too.
    Raises SweepError for bad input or set-up, and KeyboardInterrupt if it is told to stop.
    Either way, what was measured is stored, and the same call resumes.
    """
    paths, problems, sizes = split_inputs(inputs, options.get("sizes"))
    names, classes = [], {}
    for each in _items(options.get("providers")):
        if not isinstance(each, str | os.PathLike):
            each, pickled = pack_provider(each)
            classes[each] = pickled
        names.append(each)
    parsed = RunOptions.parse(options | {"output": output, "sizes": sizes, "providers": names})
    return tune(paths, parsed, problems, classes, quiet)


def split_inputs(inputs: Any, more_sizes: Any) -> tuple[list[str], list[Problem], list[str]]:
    """Returns the paths, the problems and the sizes among what a Python caller gave."""
    paths, problems, sizes = list[str](), list[Problem](), list[str]()
    for keyword, given, texts in ("inputs", inputs, paths), ("sizes", more_sizes, sizes):
        for each in _items(given):
            if isinstance(each, Problem):
                problems.append(each)
            elif isinstance(each, str | os.PathLike):
                texts.append(os.fspath(each))
            elif isinstance(each, Iterable):
                sizes.append("x".join(map(str, each)))
            else:
                raise InputError(keyword, f"has {each!r}; give text, a Problem or (m, n, k)")
    return paths, problems, sizes


def _items(given: Any) -> list[Any]:
    """Returns a collection's items, or a single value in a list. A size tuple is one value."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    items = list(given)
    is_size = len(items) in (3, 4) and all(hasattr(each, "__index__") for each in items)
    return [items] if is_size else items


def _spell_out_keywords() -> None:
    """Lets `help(sweep.run)` and editors show every option."""
    *own, _ = signature(run).parameters.values()
    added = [
        Parameter(option.keyword, Parameter.KEYWORD_ONLY, default=getattr(RunOptions, name))
        for name, option in OPTIONS.items()
        if name != "output"
    ]
    run.__signature__ = signature(run).replace(parameters=[*own, *added])  # type: ignore[attr-defined]


_spell_out_keywords()


def tune(
    paths: Sequence[str],
    options: RunOptions,
    problems: Sequence[Problem] = (),
    provider_classes: Mapping[str, bytes] = {},  # pickled, by their names in `options.providers`
    quiet: bool = False,
) -> Run:
    """Reads the inputs, and measures them through Ray into the run folder."""
    workload = load_workload(paths, options, problems)
    if checkout := open_checkout(options.tensile) if options.tensile else None:
        review_spaces(workload, checkout)
    options = replace(options, providers=options.providers or providers_of_files(workload))
    kernel_files = tuple(map(KernelFile.read, dict.fromkeys(options.kernels)))
    for old_run in options.from_run:
        warm_start_from(old_run, workload)
    workload.override_timing(options)
    from_files = workload.file_settings
    settings = options.settings(search=from_files.search, validate=from_files.validate)
    settings = with_identities(settings, checkout)
    device_filter = choose_gpus(workload, options)
    if not device_filter.required:
        workload.forget_hardware()

    progress = Progress(make_console(stderr=True, quiet=quiet))
    announce_notes(workload, progress)
    if options.reuse and checkout:
        raise InputError("--reuse", "cannot take Tensile's builds from a run; use --from instead")
    reuse = Reuse(options.reuse, workload, progress)
    cluster = place(options, device_filter, progress.notice)
    check_provider_names(settings.providers, None if cluster.runtime == "auto" else cluster.runtime)
    if (checkout or settings.library) and cluster.runtime not in ("hip", "auto"):
        raise needs_amd_gpu(settings)
    if workload.spaces and not (checkout or settings.library or settings.providers):
        progress.notice(WITHOUT_CHECKOUT)
    if kernel_files:
        arch = None if cluster.address else local_arch(cluster.runtime)
        check_kernel_files(kernel_files, list(workload.entries), arch, bool(cluster.address))
    described = describe_sweep(
        list(map(shown, paths)),
        workload,
        settings,
        device="cpu" if cluster.runtime == "cpu" else "gpu",
        from_runs=list(map(shown, options.from_run)),
    )
    if kernel_files or any(":" in name for name in settings.providers):
        described["provider_folder"] = str(Path.cwd())  # for `sweep verify`, from anywhere
    if checkout:
        described["checkout"] = json.loads(json.dumps(asdict(checkout)))

    def measure(folder: Folder, interrupts: Interrupts) -> None:
        user_code = UserCode.of_this_process(provider_classes)._replace(kernel_files=kernel_files)
        setup = Setup(cluster.runtime, folder.manifest.settings, user_code, cluster.sharers)
        setup = replace(setup, checkout=checkout)
        builds = open_builds(folder.files, checkout, workload) if checkout else None
        with progress:
            session.run_sweep(
                workload, setup, cluster, folder, progress, interrupts, None, builds, reuse.take
            )

    return public_run(run_in_folder(workload, described, options, progress, measure))
