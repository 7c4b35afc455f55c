"""This module expands a gtest item into cases, in the same order as upstream's expander."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias

from sweep.core.errors import InputError
from sweep.core.members import LEADING_DIMENSIONS, MOST_MEMBERS
from sweep.readers.rocm.gtest_counts import CaseCounter
from sweep.readers.rocm.gtest_yaml import (
    Document,
    Scalar,
    Tree,
    YamlMapping,
    choices,
    items,
    scalar,
)

FUNCTION_KEYS = ("rocblas_function", "hipblaslt_function", "hipsparselt_function")
_USUAL_ORDER = """arguments transa_transb alpha_beta alphai_betai incx_incy matrix_size precision
    function threads_streams"""

# A case's values are Trees while it is expanded. Those of the keys that matter end as Scalars.
Case: TypeAlias = dict[str, Any]


def section(document: Document, name: str) -> YamlMapping:
    """Returns a top-level mapping, or an empty one if it is absent or null."""
    tree = document.root.get(name.lower()) if isinstance(document.root, YamlMapping) else None
    if isinstance(tree, YamlMapping):
        return tree
    if not tree:
        return YamlMapping()
    raise InputError(items(tree)[0].place, f"{name} must hold `key: value` lines; indent them")


class Expander:
    """An Expander turns the tests of one document into cases, by expanding their lists."""

    def __init__(self, document: Document) -> None:
        self._defaults = section(document, "Defaults")
        self._functions = section(document, "Functions")
        # Each key's mappings are laid over a case. Its value is where `{name: list}` puts its list.
        self.order: dict[str, str | None] = dict.fromkeys(_USUAL_ORDER.split())
        self.order["function"] = "precision"
        root = document.root
        if isinstance(root, YamlMapping) and (listed := root.get("dictionary lists to expand")):
            self.order = {}
            for each in items(listed):
                pairs = each if isinstance(each, YamlMapping) else {each: None}
                self.order |= {
                    key.lower(): target.lower() if isinstance(target, str) else None
                    for key, target in pairs.items()
                }
        self._list_keys = sorted(
            {key for table in document.tables for key in table if isinstance(table[key], list)}
        )
        self._counter = CaseCounter(self.order)

    def most_cases(self, test: YamlMapping) -> int:
        return self._counter.most_cases(self._defaults | test)

    def cases(self, test: YamlMapping) -> Iterator[Case]:
        """Yields the test's cases. Each is valid only until the next is asked for."""
        return self._expand(self._defaults | test)

    def _expand(self, case: Case) -> Iterator[Case]:
        """Yields the cases that `case` expands to, and may change `case`."""
        grouped = case.get("grouped_gemm", "0")
        if isinstance(grouped, list):
            for each in choices(grouped):
                yield from self._expand(case | {"grouped_gemm": each})
            return
        for key, target in self.order.items():
            tree = case.get(key)
            if tree is None or isinstance(tree, str) or (key == "matrix_size" and grouped != "0"):
                continue
            del case[key]
            for each in items(tree):
                for overlay in _overlays(key, target, each):
                    yield from self._expand(case | overlay)
            return
        if grouped != "0":
            _gather_group(case)
        axes = [key for key in self._list_keys if isinstance(case.get(key), list)]
        named = next((key for key in FUNCTION_KEYS if key in case), None)
        for values in product(*[choices(case[key]) for key in axes]):
            case.update(zip(axes, values, strict=True))
            if named and (entry := self._functions.get(str(case[named]).lower())):
                yield self._look_up(case, entry)
            else:
                yield case

    def _look_up(self, case: Case, entry: Tree) -> Case:
        # Anything but single values could lead to another look-up, and so go round for ever.
        if not isinstance(entry, YamlMapping) or any(
            key in FUNCTION_KEYS or not isinstance(value, Scalar) for key, value in entry.items()
        ):
            raise InputError(
                items(entry)[0].place,
                "an item of Functions takes single values, as in `{function: gemm, a_type: f32_r}`",
            )
        return {key: value for key, value in case.items() if key not in FUNCTION_KEYS} | entry


def _overlays(key: str, target: str | None, item: Scalar | YamlMapping) -> list[Case]:
    if target and isinstance(item, YamlMapping):
        return [{key: scalar(name, item.place), target: tree} for name, tree in item.items()]
    if target:
        return [{key: item}]
    if isinstance(item, YamlMapping):
        return [item]
    raise InputError(
        item.place,
        f"an item of {key} is {repr(item[:60]) if item else 'empty'}; "
        "write `{key: value, ...}`, and check the indentation",
    )


def _gather_group(case: Case) -> None:
    """Folds a grouped GEMM's members into one case, as text that `read_members` takes."""
    place = case["grouped_gemm"].place
    rows = items(case.pop("matrix_size")) if "matrix_size" in case else [case]
    members: list[str] = []
    for row in rows:
        stated = case | row if isinstance(row, dict) else case
        sizes = [choices(stated.get(key, scalar("128", place))) for key in "mnk"]
        if len(members) + math.prod(map(len, sizes)) > MOST_MEMBERS:
            raise InputError(place, f"a group has over {MOST_MEMBERS} members; use fewer")
        lds = {key: stated[key] for key in LEADING_DIMENSIONS if key in stated}
        padding = "".join(f"/{key}={ld}" for key, ld in lds.items() if str(ld).isdecimal())
        for size in product(*sizes):
            if not all(re.fullmatch(r"-?[0-9]+", str(each)) for each in size):
                raise InputError(place, "a group's M, N and K must be whole numbers; correct them")
            # A negative size is only there to be refused, and has nothing to multiply.
            members.append("x".join(re.sub("-.*", "0", str(each)) for each in size) + padding)
    for key in (*"mnk", *LEADING_DIMENSIONS):
        case.pop(key, None)
    case["grouped_gemm"] = scalar(" ".join(members), place)
