"""This module implements `sweep check`, which finds what a consumer would ignore in a file."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sweep.core.errors import InputError
from sweep.core.units import count
from sweep.exporters.coverage import Coverage
from sweep.exporters.formats import LOGIC, OVERRIDE_FORMATS, load_file
from sweep.exporters.installed import Installed, ask_installed
from sweep.exporters.logic.check import logic_faults
from sweep.exporters.overrides import (
    MOST_NAMED,
    TITLES,
    FileFault,
    FileReader,
    Loaded,
    OverrideFormat,
    stamp_of,
)
from sweep.exporters.servers.check import check_server_file, is_server_file
from sweep.exporters.workload_file import workload_yaml
from sweep.exporters.writing import write_files
from sweep.readers.rocm.shell import plain_lines
from sweep.readers.text.source import open_source
from sweep.servers.files import TITLES as SERVER_TITLES
from sweep.tensile.logic import is_logic_file, load_logic


class CheckResult(NamedTuple):
    """A CheckResult holds what `sweep check` found in one file."""

    file: str
    format: str
    entries: int
    faults: list[FileFault]
    notes: list[str]  # what was not checked
    coverage: Coverage | None = None  # where a log names the calls

    def as_dict(self) -> dict[str, Any]:
        faults = [fault._asdict() for fault in self.faults]
        return self._asdict() | {
            "faults": faults,
            "coverage": self.coverage and self.coverage.as_dict(),
        }

    def lines(self) -> Iterator[str]:
        for kind, lines, message in self.faults:
            more = f" and {len(lines) - MOST_NAMED:,} more" if len(lines) > MOST_NAMED else ""
            yield f"{self.file}:{','.join(map(str, lines[:MOST_NAMED]))}{more}: {kind}: {message}"
        yield from self.coverage.lines() if self.coverage else ()
        yield from self.notes
        entries = f"{self.entries:,} {'entry' if self.entries == 1 else 'entries'}"
        title = (SERVER_TITLES | {LOGIC: "Tensile"}).get(self.format)
        title = title or OVERRIDE_FORMATS[self.format].title
        yield f"{self.file}: {entries} for {title}, {count(len(self.faults), 'fault')}"


def _collisions(file_format: FileReader, loaded: Loaded) -> Iterator[FileFault]:
    lines_of: dict[Hashable, list[int]] = defaultdict(list)
    for item in loaded.items:
        lines_of[item.key].append(item.line)
    problems = {item.line: item.problem for item in loaded.items}
    for lines in lines_of.values():
        if len(lines) > 1:
            whose = f"the key of {problems[lines[0]]}" if problems[lines[0]] else "a key"
            why = f"these entries share {whose}; {file_format.on_collision}"
            yield FileFault("collision", lines, why)


def _staleness(
    file_format: OverrideFormat, loaded: Loaded, installed: Installed
) -> Iterator[FileFault]:
    remedy = "give the file to `sweep run` to tune it again"
    for name, (theirs, line) in loaded.stamps.items():
        if name in installed.builds and (ours := stamp_of(name, installed.builds[name])) != theirs:
            yield FileFault(
                "stamp",
                [line],
                f"the file is for {TITLES.get(name, 'architecture')} {theirs}, and this machine "
                f"has {ours}, which ignores all of it; {remedy}",
            )
    for item in loaded.items:
        if item.library in installed.builds and (
            why := file_format.dropped_by(item, installed.builds)
        ):
            yield FileFault("dropped", [item.line], why)
        elif item.library and item.line in installed.names:
            whose = f"this machine's {TITLES[item.library]}"
            if (found := installed.names[item.line]) is None:
                why = f"{whose} offers no such index for the problem; {remedy}"
                yield FileFault("stale", [item.line], why)
            elif item.name and found.partition("#")[0] not in ("", item.name):
                why = f"in {whose} the index is another solution's; {remedy}"
                yield FileFault("stale", [item.line], why)


def _unused(
    file_format: FileReader, loaded: Loaded, used: set[int] | None, log: str
) -> Iterator[FileFault]:
    if not (lines := [item.line for item in loaded.items if item.line not in (used or ())]):
        return
    why = f"{log} shows no use of them: they were never called, or were passed over"
    if used is None:
        why = (
            f"{log} says nothing of the file: it was not loaded, or the log was taken "
            f"without {file_format.log_recipe}"
        )
    yield FileFault("unused", lines, why)


def _merged(faults: list[FileFault]) -> list[FileFault]:
    """Merges the faults that say the same thing about different lines."""
    merged: dict[Hashable, FileFault] = {}
    for kind, lines, message in sorted(faults, key=lambda fault: fault.lines):
        same = kind, message, lines[0] if kind == "collision" else None
        merged.setdefault(same, FileFault(kind, [], message)).lines.extend(lines)
    return list(merged.values())


def _too_little(coverage: Coverage | None, least: float, log: str) -> Iterator[FileFault]:
    if not coverage:
        yield FileFault("coverage", [1], f"{log} names no call, so the coverage is unknown")
    elif coverage.share < least:
        why = (
            f"it serves {coverage.calls_covered:,} of {coverage.calls:,} calls, which is under "
            f"--min-coverage, {100 * least:g}%; tune the problems that --uncovered writes"
        )
        yield FileFault("coverage", [1], why)


def write_uncovered(coverage: Coverage | None, path: Path) -> list[str]:
    """Writes the uncovered problems as an input for `sweep run`, and returns lines for the user."""
    uncovered = coverage.uncovered if coverage else []
    if not (tunable := [each for each in uncovered if not each.problem.extras]):
        return [f"The log has no uncovered problem that can be tuned, so {path} was not written"]
    lines = write_files({path: workload_yaml(tunable).encode()})
    left = (
        f", without {len(uncovered) - len(tunable):,} that cannot be tuned"
        if tunable != uncovered
        else ""
    )
    return [*lines, f"Wrote {count(len(tunable), 'uncovered problem')} to {path}{left}"]


def _check_logic(path: str, log: str | None) -> CheckResult:
    if log:
        raise InputError("--log", "no log says which logic file served a call; remove it")
    logic = load_logic(Path(path))
    notes = ["Not checked: whether each solution is valid, which only building it shows"]
    rows = len(logic.rows) + len(logic.malformed_rows)
    return CheckResult(path, LOGIC, rows, _merged(logic_faults(logic)), notes)


def check_file(path: str, log: str | None = None, min_coverage: float | None = None) -> CheckResult:
    if Path(path).is_file() and is_logic_file(Path(path)):  # a pipe can be read only once
        return _check_logic(path, log)
    if Path(path).is_file() and is_server_file(Path(path)):
        if log:
            raise InputError("--log", "no log says which entry served a call; remove it")
        server, entries, faults, notes = check_server_file(Path(path))
        return CheckResult(path, server, entries, _merged(faults), notes)
    form, loaded, file_format = load_file(path)
    faults = [*loaded.faults, *_collisions(file_format, loaded)]
    if not loaded.entries:
        faults.append(FileFault("empty", [1], "it has no entries; export it again"))
    notes, coverage = list(loaded.notes), None
    if log:
        with open_source(log) as source:
            used, calls = file_format.read_log(loaded.items, plain_lines(source.blocks()))
        faults += _unused(file_format, loaded, used, source.name)
        if not (coverage := Coverage.of(calls) if calls else None):
            notes.append(
                f"Not checked: coverage, for which take the log with {file_format.log_recipe}"
            )
        if min_coverage is not None:
            faults += _too_little(coverage, min_coverage, source.name)
    if indexed := [item for item in loaded.items if item.library]:
        assert isinstance(file_format, OverrideFormat)
        installed = ask_installed(file_format, indexed)
        faults += _staleness(file_format, loaded, installed)
        if unasked := len(indexed) - len(installed.names):
            notes.append(
                f"Not checked for stale indexes: {unasked:,} of {len(indexed):,}, since "
                + "; ".join(dict.fromkeys(installed.gaps))
            )
    if loaded.validators:
        notes.append("Not checked: whether the validators are those of the target's PyTorch")
    return CheckResult(path, form, loaded.entries, _merged(faults), notes, coverage)
