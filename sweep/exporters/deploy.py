"""This module exports a run's winners to hipBLASLt, rocBLAS, TunableOp or aiter.

It picks the device model, writes the files, and tells the user what was left out and why.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.trials import FAULT_VERBS
from sweep.core.units import MIB, count
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.choosing import Chooser
from sweep.exporters.overrides import (
    MOST_NAMED,
    TITLES,
    Loaded,
    Origin,
    OverrideFormat,
    RowRules,
    stamp_of,
)
from sweep.exporters.selection import Selection, SharedKey, select
from sweep.exporters.writing import write_files
from sweep.providers import BUILT, HIPBLASLT, ROCBLAS, TENSILE
from sweep.store.stored import StoredRun

MIN_GAIN = 0.01


def choose_model(run: StoredRun, wanted: str | None) -> str:
    devices = run.manifest["devices"]
    models = [model for model, device in devices.items() if device["runtime"] == "hip"]
    if not models:
        raise InputError(
            run.location,
            f"was measured on {', '.join(devices) or 'no device'}, whose solutions mean nothing "
            "to an AMD library; run the sweep on the AMD GPU that will use the file",
        )
    return one_model(models, wanted, "AMD device")


def one_model(models: Sequence[str], wanted: str | None, kind: str) -> str:
    if wanted and wanted in models:
        return wanted
    matching = [model for model in models if (wanted or "").lower() in model.lower()]
    if len(matching) != 1:
        raise InputError(
            "--model",
            f"a file serves one {kind} model; give a part of just one of these names: "
            + "; ".join(models),
        )
    return str(matching[0])


def origin_of(run: StoredRun, model: str, file_format: RowRules) -> Origin:
    device = run.manifest["devices"][model]
    if device["builds"].keys().isdisjoint(file_format.libraries):
        raise InputError(
            run.location,
            f"has no solutions that {file_format.title} can load; "
            f"tune with --provider {file_format.libraries[0]}",
        )
    targets = (worker["versions"].get("target") for worker in device["workers"].values())
    negatives = False
    if file_format.libraries == (ROCBLAS,):
        batches = run.result_batches(["device", "provider", "solution_index"])
        ours = (pc.field("device") == model) & (pc.field("provider") == ROCBLAS)
        signed = ours & (pc.field("solution_index") < 0)
        negatives = any(trials.filter(signed).num_rows for trials in batches)
    target = next(filter(None, targets), device["arch"])
    return Origin(model, target, device["compute_units"], device["builds"], negatives)


def _target_file(
    given: Loaded | None, file_format: OverrideFormat, origin: Origin
) -> Loaded | None:
    """Returns the file that describes the target machine, if there is one.

    Raises InputError unless the target has the run's GPU and libraries.
    """
    if not (like := given or file_format.load_local()):
        return None
    place = like.path or "this machine's PyTorch"
    ours = {
        library: stamp_of(library, origin.builds[library])
        for library in file_format.libraries
        if library in origin.builds
    }
    if like.stamps.keys().isdisjoint(ours):
        raise InputError(
            place,
            f"does not name a build of {' or '.join(TITLES[each] for each in ours)}; "
            "give --like a TunableOp results file that was written on the target",
        )
    for name, value in (ours | {"arch": origin.arch}).items():
        theirs, line = like.stamps.get(name, (value, 0))
        if theirs != value:
            raise InputError(
                f"{place}:{line}" if given else place,
                f"the target has {TITLES.get(name, 'architecture')} {theirs}, but the run had "
                f"{value}, so its indexes would be stale; tune again with the target's GPU and "
                "libraries (a PyTorch wheel may bring its own)",
            )
    return like


def _named(problems: Sequence[Problem]) -> Iterator[str]:
    yield from (f"  {problem}" for problem in problems[:MOST_NAMED])
    if len(problems) > MOST_NAMED:
        yield f"  and {len(problems) - MOST_NAMED:,} more"


def _explain_shared(shared: SharedKey, selection: Selection) -> Iterator[str]:
    outcome = "no solution is right for all and a gain for their calls together, so none is written"
    if shared.row:
        choice = shared.row.choice
        outcome = (
            f"{choice.solution_index or choice.name} is right for all, and best for their calls"
        )
    yield f"These share a key; {outcome}:"
    total_us = sum(selection.weight_us(each.id) for each in shared.group) or 1
    gains = {e.captured.id: e.speedup.value for e in shared.row.effects} if shared.row else {}
    for each in shared.group[:MOST_NAMED]:
        problem, share = each.entry.problem, selection.weight_us(each.id) / total_us
        gain = f": {gains[each.id]:.3f}x" if gains else ""
        lds = f"{problem.lda}, {problem.ldb}, {problem.ldc}"
        yield f"  {share:4.0%}  {problem} (alpha {problem.alpha:g}; ld {lds}; id {each.id}){gain}"
    if len(shared.group) > MOST_NAMED:
        yield f"  and {len(shared.group) - MOST_NAMED:,} more"
    yield from (f"  {refusal}" for refusal in shared.refusals)


def explain_selection(selection: Selection, file_format: RowRules) -> Iterator[str]:
    effects = {e.captured.id: e for row in selection.rows for e in row.effects}.values()
    fixes: dict[str, list[Problem]] = defaultdict(list)
    for effect in effects:
        if effect.default_failure:
            what = f"{TITLES[effect.library]}'s default {FAULT_VERBS[effect.default_failure]}"
            fixes[what].append(effect.captured.entry.problem)
    for what, problems in fixes.items():
        yield f"{what} for these, so their rows replace a faulty default:"
        yield from _named(problems)
    for reason, problems in selection.left_out.items():
        yield f"Left out, since {reason}:"
        yield from _named(problems)
    for provider, problems in selection.outdone.items():
        yield (
            f"{file_format.title} cannot load these winners of {provider}, "
            "so the best that it can load was judged:"
        )
        yield from _named(problems)
        if provider in (TENSILE, BUILT):
            yield (
                "Their indexes hold only in the library that was built for them, and would name "
                "other kernels in the stock one; deploy them with --format tensile-logic."
            )
    for shared in selection.shared:
        yield from _explain_shared(shared, selection)
    baselines = Counter(effect.library for effect in effects if effect.speedup.value > 1)
    for library, gains in baselines.items():
        yield f"{count(gains, 'gain')} over {TITLES[library]}'s default."
    if baselines and {HIPBLASLT, ROCBLAS} <= set(file_format.libraries):
        yield (
            f"{file_format.title}'s Default may be either library's. The baseline is rocBLAS's "
            "for a call that rocBLAS logged, and otherwise the fastest default that was timed."
        )


def describe_gain(selection: Selection) -> str:
    before_us, after_us = selection.totals_us()
    return (
        f"With these rows, the whole workload ({count(sum(selection.calls.values()), 'call')}) "
        f"takes {after_us:,.2f} us instead of {before_us:,.2f} us: {before_us / after_us:.3f}x"
    )


class WinnersExport(ExportFormat):
    """A WinnersExport writes a file that tells a library or framework which solutions to use."""

    options = ("min_gain", "like", "model", "workspace_mib")

    def __init__(self, file_format: type[OverrideFormat]) -> None:
        self.override_format: type[OverrideFormat] = file_format

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        file_format = self.override_format()
        origin = origin_of(run, choose_model(run, options.model), file_format)
        like = _target_file(options.like, file_format, origin)
        workspace_bytes = None if options.workspace_mib is None else options.workspace_mib * MIB
        file_format.prepare(origin, like, workspace_bytes)
        if path.is_dir():
            raise InputError("-o", f"{path} is a folder; name a file")

        min_gain = MIN_GAIN if options.min_gain is None else options.min_gain
        selection = select(run, Chooser(file_format, origin, min_gain))
        lines = list(explain_selection(selection, file_format))
        if not (choices := [row.choice for row in selection.rows]):
            lines.append(f"Nothing is left to deploy, so {path} was not written.")
            return ExportResult(lines, is_written=False)
        output = file_format.render(choices, selection.others, origin, path.absolute())
        lines += write_files({name: text.encode() for name, text in output.files.items()})
        first, *rest = output.files
        files = f"{first} ... {rest[-1].name}" if rest else first
        lines += [
            f"Wrote {count(len(choices), 'solution')} for {origin.model} to {files}",
            describe_gain(selection),
            *output.notes,
            "",
        ]
        lines += [f"export {name}={shlex.quote(value)}" for name, value in output.variables.items()]
        return ExportResult(lines)
