"""This module writes winners as Equality logic, and the commands that merge and build it."""

import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.units import count
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.choosing import Chooser
from sweep.exporters.deploy import (
    MIN_GAIN,
    choose_model,
    describe_gain,
    explain_selection,
    origin_of,
)
from sweep.exporters.logic.shipped import Destination, ShippedLogic
from sweep.exporters.logic.solutions import MatchTable, SolutionFinder
from sweep.exporters.overrides import Choice, Origin, RowRules
from sweep.exporters.selection import select
from sweep.exporters.writing import write_files
from sweep.providers import BUILT, HIPBLASLT, TENSILE
from sweep.store.manifest import stored_checkout, stored_settings
from sweep.store.stored import StoredRun
from sweep.tensile.checkout import LITE, Checkout
from sweep.tensile.discovery import locate
from sweep.tensile.logic import Fields, Size, logic_text

_OLDEST_VERSION = "4.33.0"  # which shipped logic asks for
_BUILT_FOLDER = "built"


class _LogicRules(RowRules):
    """_LogicRules give a size one row, whatever its epilogue, since a kernel serves several."""

    title = "Library logic"
    needs_verified_gain = True

    def __init__(self, stock: str) -> None:
        self.libraries = TENSILE, BUILT, stock
        self.finder: SolutionFinder | None = None

    def key(self, problem: Problem) -> Hashable:
        transposes = problem.trans_a, problem.trans_b
        return _size(problem), transposes, problem.types, problem.compute_type, *problem.features

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        assert self.finder
        self.finder.find(choice)


def _size(problem: Problem) -> Size:
    return problem.m, problem.n, problem.batch, problem.k


@dataclass
class _File:
    """A _File collects the rows for one destination."""

    destination: Destination
    solutions: list[Fields] = field(default_factory=list)
    rows: dict[Size, int] = field(default_factory=dict)

    def add(self, size: Size, solution: Fields) -> None:
        # TensileLite's loader wants the header's very type, which may be of an older revision.
        solution = solution | {"ProblemType": self.destination.header.problem_type}
        if solution not in self.solutions:
            self.solutions.append(solution)
        self.rows[size] = self.solutions.index(solution)

    def content(self) -> bytes:
        return logic_text(self.destination.header, self.solutions, self.rows).encode()


def _checkout(run: StoredRun, options: ExportOptions) -> Checkout:
    """Returns the checkout whose programs the commands name."""
    stored = stored_checkout(run.manifest)
    if options.tensile:
        given = locate(options.tensile)
        if stored and stored.generator is not given.generator:
            raise InputError("--tensile", f"the run used {stored.generator.title}; give that one")
        return given
    if stored:
        return stored
    for folder in Path(options.logic).expanduser().absolute().parents if options.logic else ():
        with suppress(InputError):
            return locate(str(folder))
    raise InputError(
        "--tensile",
        "the run built no kernels, so its winners' logic has to come from hipBLASLt's source; give "
        "--tensile CHECKOUT and --match-table FILE, or tune a config with --tensile",
    )


def _logic_folder(checkout: Checkout, given: str | None) -> Path | None:
    if given:
        if not (folder := Path(given).expanduser().absolute()).is_dir():
            raise InputError("--logic", f"{given} is no folder; give the library's Logic/asm_full")
        return folder
    places = (each / checkout.generator.logic_folder for each in Path(checkout.package).parents[:2])
    return next((each for each in places if each.is_dir()), None)


def _require_own_folders(paths: Sequence[Path]) -> None:
    """The merge takes a whole folder, so an earlier export's file would go in unnoticed."""
    for folder in {path.parent for path in paths}:
        if others := sorted(set(folder.glob("*.yaml")) - set(paths)):
            raise InputError("-o", f"{others[0]} would be merged too; choose an empty folder")


def _commands(
    files: Sequence[_File], output: Path, logic: Path | None, checkout: Checkout, arch: str
) -> Iterator[str]:
    if logic:
        yield "# Merge it into the library's source:"
        by_folder = defaultdict(list)
        for each in files:
            by_folder[each.destination.path.parent].append(each.destination)
        for folder, destinations in by_folder.items():
            if any(each.exists for each in destinations):
                yield shlex.join(checkout.merge_command(logic / folder, output / folder))
            # Some revisions' merge ignores a file that has no namesake.
            for path in (each.path for each in destinations if not each.exists):
                yield shlex.join(["install", "-Dm644", str(output / path), str(logic / path)])
        yield f"# Then rebuild {checkout.generator.library_title}, or only its kernels:"
    else:
        yield "# --logic FOLDER gives the commands that merge it. These build it alone:"
    source = logic or output / files[0].destination.path.parent
    build = checkout.library_command(arch, source, built := output / _BUILT_FOLDER)
    yield f"(cd {shlex.quote(str(output))} && {shlex.join(build)})"  # it writes there too
    yield f"export {checkout.generator.path_variable}={shlex.quote(str(built / 'library'))}"


class LogicExport(ExportFormat):
    """A LogicExport writes a folder of logic files, laid out like the library's own."""

    options = "min_gain", "model", "logic", "match_table", "tensile"

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        model, checkout = choose_model(run, options.model), _checkout(run, options)
        logic, output = _logic_folder(checkout, options.logic), path.absolute()
        if output.exists() and not output.is_dir():
            raise InputError("-o", f"{path} is a file; name a folder")
        if logic and output.resolve().is_relative_to(logic.resolve()):
            raise InputError(
                "-o", f"{path} lies in the library's logic; choose a folder outside it"
            )
        table = None
        if options.match_table:
            if checkout.generator is not LITE:
                raise InputError("--match-table", "only hipBLASLt's builds have one; remove it")
            owner = BUILT if stored_settings(run.manifest).library else HIPBLASLT
            table = MatchTable(options.match_table, logic, owner)

        rules = _LogicRules(checkout.generator.provider)
        origin = origin_of(run, model, rules)
        finder = rules.finder = SolutionFinder(run, origin.arch, table)
        min_gain = MIN_GAIN if options.min_gain is None else options.min_gain
        selection = select(run, Chooser(rules, origin, min_gain))
        lines = list(explain_selection(selection, rules))
        if not selection.rows:
            lines.append(f"Nothing is left to deploy, so {path} was not written.")
            return ExportResult(lines, is_written=False)

        shipped, files = ShippedLogic(logic, checkout.generator, origin), dict[Path, _File]()
        for choice in (row.choice for row in selection.rows):
            solution, problem_name = finder.find(choice)
            version = checkout.version or _OLDEST_VERSION
            destination = shipped.destination(solution["ProblemType"], problem_name, version)
            files.setdefault(destination.path, _File(destination)).add(
                _size(choice.problem), solution
            )
        _require_own_folders([output / each for each in files])
        lines += write_files({output / name: each.content() for name, each in files.items()})
        for name, each in files.items():
            sizes, solutions = count(len(each.rows), "size"), count(len(each.solutions), "solution")
            lines.append(f"Wrote {sizes} and {solutions} for {origin.model} to {output / name}")
            if not each.destination.is_equality:
                lines.append(
                    "  Its shipped namesake serves the nearest size, so similar sizes change too."
                )
        lines += [describe_gain(selection), ""]
        lines += _commands(list(files.values()), output, logic, checkout, origin.arch)
        return ExportResult(lines)
