"""This module writes problems as gemm-sweep's own YAML, which `sweep run` reads."""

import math
from collections.abc import Iterable
from typing import Any

import yaml

from sweep.core.fields import READ_FIELD
from sweep.core.ids import chosen_fields
from sweep.core.members import Member
from sweep.core.workload import Entry


def _group(entry: Entry) -> dict[str, Any]:
    problem = entry.problem
    group = {"trans": problem.trans_a + problem.trans_b} | {
        name: value
        for name, value in chosen_fields(problem).items()
        if name in READ_FIELD and not (name.startswith("stride_") and problem.batch == 1)
    }
    if problem.members:
        own = (*Member._fields, *(f"stride_{name}" for name in "abcde"))
        group = {name: value for name, value in group.items() if name not in own}
        group["members"] = list(map(str, problem.members))
    group["calls"] = entry.calls
    if entry.from_rocblas:
        group["from_rocblas"] = True
    if entry.from_aiter:
        group["from_aiter"] = True
    if entry.signatures:
        group["signatures"] = list(entry.signatures)
    return group


def workload_yaml(entries: Iterable[Entry]) -> str:
    """Returns the file's text. It has no place for `extras`, so give no problem that has any."""
    groups = [
        yaml.safe_dump(_group(entry), default_flow_style=True, sort_keys=False, width=math.inf)
        for entry in entries
    ]
    return "problems:\n" + "".join(f"  - {group}" for group in groups)
