"""This module reads the gtest YAML of rocBLAS, hipBLASLt and hipSPARSELt."""

import re
from dataclasses import dataclass

from sweep.core.errors import InputError, suggest
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.layout import stored_shapes
from sweep.core.units import MIB
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import Expansions
from sweep.readers.rocm.bench_calls import NUMBERS, CallKind, LeftOut
from sweep.readers.rocm.gtest_cases import Case, Expander, section
from sweep.readers.rocm.gtest_counts import CaseCounter
from sweep.readers.rocm.gtest_yaml import Document, YamlMapping, items, load, scalar
from sweep.readers.rocm.includes import Spliced
from sweep.readers.rocm.yaml_calls import (
    KIND_KEYS,
    KNOWN_KEYS,
    read_case_kind,
    read_numbers,
    single,
    with_default_batch,
)

MOST_CASES = 5_000_000  # the whole of rocBLAS's suite has 1.6 million
HEAD_CHARACTERS = 2 * MIB  # a format shows early, and the rest may be a very long log
_BLANKS = r"(?:[ \t]*(?:#.*)?\r?\n)*+"
_INCLUDE = re.compile(r"^[ \t]*include[ \t]*:[ \t]*\S+\.ya?ml\b", re.M | re.I)
_TESTS = re.compile(
    rf"""(?:^[ \t]*|[{{,] *)["']?Tests["']?[ \t]*:{_BLANKS}"""
    r"""[ \t]*[-\[]\s*\{?\s*["']?(?:[\w<]+["']? *:|[&*])""",
    re.M | re.I,
)
# This matches a bare list of tests, as `*-bench --yaml` takes, with a line for each key.
_BLOCK_LIST = re.compile(rf"{_BLANKS}(?:---{_BLANKS})?[ \t]*-\s+\w+ *:")
_FUNCTION = re.compile(r"""function["']? *:""", re.I)
_NUMBER_KEYS = (*NUMBERS, "scan")
_GEMM_NAME = re.compile(r"(?:gemm|matmul|spmm)(?![a-z]|.*bad_arg)", re.I)
_Key = tuple[object, ...]


def is_gtest(text: str) -> bool:
    head = text[:HEAD_CHARACTERS]
    if _INCLUDE.search(head):
        return True
    return bool(_FUNCTION.search(head) and (_BLOCK_LIST.match(head) or _TESTS.search(head)))


def read_gtest(
    text: str, path: str, defaults: InputDefaults, workload: Workload, expansions: Expansions
) -> None:
    suites = [_Suite(document) for document in load(Spliced(text, path))]
    if not any(suite.tests for suite in suites):
        raise InputError(
            path, "has no items under `Tests:`; check the indentation, or give a file that has some"
        )
    wanted, most_cases = [], 0
    for suite in suites:
        for test in suite.tests:
            names = suite.names(test)
            workload.names |= dict.fromkeys(filter(None, names))
            if not any(map(defaults.wants, names)):
                workload.skipped.add(test.place, "this test's name is not among those asked for")
                continue
            wanted.append((suite, test))
            if (most_cases := most_cases + suite.expander.most_cases(test)) > MOST_CASES:
                raise InputError(
                    test.place,
                    f"with this test, the lists multiply to over {MOST_CASES:,} cases; "
                    "shorten them, or choose tests by name",
                )
            expansions.count(suite.most_problems(test), test.place)

    def add_problems() -> None:
        tally = _Tally(defaults, workload)
        for suite, test in wanted:
            tally.count(suite, test)
        tally.add_problems()

    expansions.submit(add_problems)


class _Suite:
    """A _Suite holds the tests of one YAML document."""

    def __init__(self, document: Document) -> None:
        root = document.root
        _resolve_default_type(document)
        self.expander = Expander(document)
        self._defaults = section(document, "Defaults")
        self.tests = _tests(document)
        arguments = items(root.get("arguments", [])) if isinstance(root, YamlMapping) else []
        written = {key for table in document.tables for key in table}
        declared = {key for each in arguments if isinstance(each, YamlMapping) for key in each}
        self.known_keys = {*KNOWN_KEYS, *declared, *self._defaults, *self.expander.order}
        self.kind_keys = [key for key in KIND_KEYS if key in written or key == "precision"]
        labels = declared or written & self.known_keys
        # These have no effect here, but upstream keeps cases apart by them.
        self.label_keys = list(labels - {*KIND_KEYS, *_NUMBER_KEYS})
        self._problems = CaseCounter(self.expander.order, {*KIND_KEYS, *_NUMBER_KEYS})

    def most_problems(self, test: YamlMapping) -> int:
        """Returns an upper bound on the test's problems. Most of rocBLAS's tests have no GEMM."""
        case = self._defaults | test
        functions = [
            name
            for each in items(case.get("function", []))
            for name in (each if isinstance(each, YamlMapping) else [each])
            if name
        ]
        if functions and not any(map(_GEMM_NAME.search, functions)):
            return 0
        return self._problems.most_cases(case)

    def names(self, test: YamlMapping) -> list[str]:
        name = test.get("name", self._defaults.get("name", []))
        return [str(each) for each in items(name) if isinstance(each, str)] or [""]


def _resolve_default_type(document: Document) -> None:
    """Reads a bias type of `default` as f32_r where Datatypes gives the two one number.

    Upstream cannot tell them apart then.
    """
    if any("default" in each and each["default"] == each.get("f32_r") for each in document.tables):
        for table in document.tables:
            if "bias_type" in table:
                table["bias_type"] = [
                    scalar("f32_r", each.place) if each == "default" else each
                    for each in items(table["bias_type"])
                ]


def _tests(document: Document) -> list[YamlMapping]:
    root = document.root
    if isinstance(root, YamlMapping):
        # A test whose keys lost their indentation would run at the default sizes.
        for key in ("function", "matrix_size", "precision", "m", "n", "k", "transa", "category"):
            if "tests" in root and (stray := root.get(key)) is not None:
                raise InputError(
                    (items(stray) or [root])[0].place,
                    f"{key} stands outside any test; indent it under its item of `Tests:`",
                )
        root = root.get("tests", [])
    tests = []
    for each in items(root):
        if isinstance(each, YamlMapping):
            tests.append(each)
        elif each:
            raise InputError(
                each.place, f"a test is {each[:60]!r}; write `key: value` lines, and indent them"
            )
    return tests


@dataclass(slots=True)
class _Count:
    kind: CallKind
    numbers: dict[str, int]
    place: str
    cases: int = 0
    calls: int = 0


class _Tally:
    """A _Tally counts cases by kind and sizes, so that the many which share both are read once."""

    def __init__(self, defaults: InputDefaults, workload: Workload) -> None:
        self._defaults, self._workload = defaults, workload
        self._kinds: dict[_Key, CallKind | LeftOut] = {}
        self._numbers: dict[_Key, tuple[dict[str, int], str]] = {}
        self._counts: dict[tuple[int, int], _Count] = {}
        self._seen: set[int] = set()  # hashes, since whole cases would take gigabytes

    def count(self, suite: _Suite, test: YamlMapping) -> None:
        cases = repeats = 0
        for case in suite.expander.cases(test):
            cases += 1
            try:
                if not self._count_case(suite, case, test.place):
                    repeats += 1
            except TypeError:  # a mapping, which has no hash, stands where a value belongs
                for key in (*suite.kind_keys, *_NUMBER_KEYS, *suite.label_keys):
                    if key in case:
                        single(case, key)
                raise
        if not cases:
            self._workload.skipped.add(
                test.place, "an empty list or range leaves this test no case"
            )
        if repeats:
            self._workload.skipped.add(test.place, "a case equals an earlier one", repeats)
        for key in test.keys() - suite.known_keys:
            self._workload.notes.add(
                test.place, f"{key!r} is ignored, as upstream; {suggest(key, suite.known_keys)}"
            )

    def _count_case(self, suite: _Suite, case: Case, place: str) -> bool:
        """Counts the case, and returns whether it is new. A logged call always is."""
        is_logged = "call_count" in case
        kind_key = (suite, is_logged, *map(case.get, suite.kind_keys))
        if (kind := self._kinds.get(kind_key)) is None:
            kind = self._kinds[kind_key] = read_case_kind(
                case, place, self._defaults, self._workload, is_logged
            )
        numbers: dict[str, int] = {}
        if isinstance(kind, LeftOut):
            sizes = repr([*map(case.get, _NUMBER_KEYS)])
        else:
            numbers, sizes = self._read_numbers(case, kind)
        identity = hash((kind_key, sizes, *map(case.get, suite.label_keys)))
        if identity in self._seen and not is_logged:
            return False
        self._seen.add(identity)
        if isinstance(kind, LeftOut):
            self._workload.skipped.add(place, kind.reason)
            return True
        if (count := self._counts.get((id(kind), id(numbers)))) is None:
            count = self._counts[id(kind), id(numbers)] = _Count(kind, numbers, place)
        count.cases += 1
        count.calls += single(case, "call_count").integer(1, LARGEST_STRIDE) if is_logged else 1
        return True

    def _read_numbers(self, case: Case, kind: CallKind) -> tuple[dict[str, int], str]:
        """Returns the case's numbers, and a key by which to compare them.

        The key has the absent numbers filled in, as upstream compares them.
        """
        transposes = kind.fields["trans_a"], kind.fields["trans_b"]
        key = (transposes, kind.row_major, *map(case.get, _NUMBER_KEYS))
        if (known := self._numbers.get(key)) is None:
            numbers = read_numbers(case)
            filled = dict(numbers)
            m, n, k = (numbers.get(name, 0) for name in "mnk")
            for name, shape in stored_shapes(m, n, k, *transposes).items():
                rows, cols = reversed(shape) if name in kind.row_major else shape
                filled.setdefault(f"stride_{name}", filled.setdefault(f"ld{name}", rows) * cols)
            known = self._numbers[key] = numbers, repr([*map(filled.get, NUMBERS)])
        return known

    def add_problems(self) -> None:
        for count in self._counts.values():
            numbers = with_default_batch(count.numbers, count.kind, self._defaults, self._workload)
            call = count.kind.sized(numbers)
            if isinstance(call, LeftOut):
                self._workload.skipped.add(count.place, call.reason, count.cases)
            else:
                call.add_to(self._workload, count.place, count.calls, count.cases)
