"""This module reads hipSPARSELt's size lists.

They are only YAML anchors, and leave the types, transposes and batch to a test.
"""

import re

from sweep.core.errors import InputError, suggest
from sweep.core.layout import stored_shapes
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import Expansions
from sweep.readers.rocm.bench_calls import BenchCall, CallKind, LeftOut
from sweep.readers.rocm.gtest import HEAD_CHARACTERS
from sweep.readers.rocm.gtest_cases import Case, Expander
from sweep.readers.rocm.gtest_yaml import Document, YamlMapping, load, scalar
from sweep.readers.rocm.includes import Spliced
from sweep.readers.rocm.yaml_calls import (
    KIND_KEYS,
    KNOWN_KEYS,
    read_case_kind,
    read_numbers,
    single,
    with_default_batch,
)

_ANCHORED_ROW = re.compile(
    r"""&[\w.-]+(?:\s|#.*)++[-\[]\s*\{?"""
    r"""(?:\s*["']?\w+["']? *: *\w+,?){0,16}?\s*["']?[MNK]["']? *:""",
    re.I,
)
_OTHER_FORMAT = re.compile(
    r"^[ \t]*(?:problems|Layers|BenchmarkProblems|ProblemType|ARCH)[ \t]*:", re.M | re.I
)


def is_spmm_sizes(text: str) -> bool:
    head = text[:HEAD_CHARACTERS]
    return bool(_ANCHORED_ROW.search(head)) and not _OTHER_FORMAT.search(head)


def read_spmm_sizes(
    text: str, path: str, defaults: InputDefaults, workload: Workload, expansions: Expansions
) -> None:
    # rocBLAS and hipBLASLt keep their lists under Definitions, and hipSPARSELt does not.
    has_definitions = re.search(r"^Definitions *:", text, re.M | re.I)
    is_dense = has_definitions and not re.search("spmm|sparse", text, re.I)
    reader = _Reader("matmul" if is_dense else "spmm_strided_batched", path, defaults, workload)
    for document in load(Spliced(text, path)):
        reader.count(document, expansions)
    expansions.submit(reader.add_problems)


class _Reader:
    def __init__(
        self, function: str, path: str, defaults: InputDefaults, workload: Workload
    ) -> None:
        self._function, self._path = function, path
        self._defaults, self._workload = defaults, workload
        self._kinds: dict[tuple[object, ...], CallKind | LeftOut] = {}
        self._wanted: list[tuple[Expander, YamlMapping]] = []

    def count(self, document: Document, expansions: Expansions) -> None:
        expander = Expander(document)
        # A row belongs to the anchor above it, so lists that lost their indentation read the same.
        for row in document.tables:
            if row.keys().isdisjoint("mnk"):
                if row.anchor and row is not document.root:
                    self._workload.skipped.add(row.place, f"a row of {row.anchor} has no M, N or K")
                continue
            self._check(row)
            if row.anchor:
                self._workload.names[row.anchor] = None
            if self._defaults.wants(row.anchor):
                expansions.count(expander.most_cases(row), row.place)
                self._wanted.append((expander, row))
            else:
                self._workload.skipped.add(
                    row.place, "this row's list is not among those asked for"
                )

    def add_problems(self) -> None:
        for expander, row in self._wanted:
            for case in expander.cases(row):
                self._read_case(case, row)

    def _check(self, row: YamlMapping) -> None:
        if missing := [name.upper() for name in "mnk" if name not in row]:
            raise InputError(
                row.place, f"this row lacks {', '.join(missing)}; add it, or check the indentation"
            )
        for key in row.keys() - KNOWN_KEYS:
            self._workload.notes.add(row.place, f"{key!r} is ignored; {suggest(key, KNOWN_KEYS)}")

    def _read_case(self, case: Case, row: YamlMapping) -> None:
        numbers = read_numbers(case)
        key = tuple(single(case, key)[:2] for key in KIND_KEYS if key in case)
        if key not in self._kinds:
            named = {"function": scalar(self._function, row.place)} | case
            self._kinds[key] = read_case_kind(named, row.place, self._defaults, self._workload)
        if isinstance(kind := self._kinds[key], LeftOut):
            self._workload.skipped.add(row.place, kind.reason)
            return
        batched = with_default_batch(numbers, kind, self._defaults, self._workload)
        if isinstance(call := kind._replace(notes=()).sized(batched), LeftOut):
            self._workload.skipped.add(row.place, call.reason)
            return
        for assumption in (*self._assumptions(call, numbers), *kind.notes):
            self._workload.notes.add(self._path, assumption)
        _explain_transposes(call, numbers, kind, row.anchor)
        call.add_to(self._workload, row.place, calls=1, listed=1)

    def _assumptions(self, call: BenchCall, numbers: dict[str, int]) -> list[str]:
        problem = call.problem
        notes = [
            "a list of sizes under Definitions is taken for dense GEMMs"
            if problem.sparse == "none"
            else "a size list names no operation, so hipSPARSELt's product is assumed, "
            f"with {problem.sparse.upper()} 2:4 sparse"
        ]
        if "batch_count" not in numbers and not self._defaults.batch:
            notes.append(
                "no batch count is given, so 1 is assumed, and strides have no effect; "
                "--batch chooses another"
            )
        if problem.sparse != "none" and 0 in (numbers.get("stride_a"), numbers.get("stride_b")):
            notes.append("a stride of 0 broadcasts one matrix over the batch")
        return notes


def _explain_transposes(
    call: BenchCall, numbers: dict[str, int], kind: CallKind, name: str
) -> None:
    """Adds a note where a short leading dimension would fit other transposes.

    Upstream runs each list in its own transposes, so a short ld is often a sign of those.
    """
    problem = call.problem
    m, n, k, trans = problem.m, problem.n, problem.k, problem.trans_a + problem.trans_b
    flipped = ["T" if letter == "N" else "N" for letter in trans]
    for operand, other in (("a", flipped[0] + trans[1]), ("b", trans[0] + flipped[1])):
        key = f"ld{operand}"
        used = getattr(problem, key)
        if stored_shapes(m, n, k, *other)[operand][0] <= numbers.get(key, used) < used:
            call.notes[:] = [note for note in call.notes if not note.startswith(key)]
            call.notes.append(
                f"{key} {numbers[key]} of {m}x{n}x{k} in {name} fits only {other}, "
                f"so for {trans} it is raised to {used}, as {kind.library}-bench does; "
                f"--trans {other} keeps it"
            )
