"""This module reads Tensile's common and fork parameters as axes.

It does not check which combinations are valid: the kernel generator does.
"""

import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Any

from sweep.core.errors import InputError
from sweep.core.kernel_spaces import Alternative, Forks, Setting
from sweep.core.workload import Workload
from sweep.readers.text.yaml_nodes import Node

MOST_GROUPED_SETTINGS = 2_000_000
MOST_COMBINATIONS = 10**60
# One value of these is a list. For any other parameter, a list in a group is a list of choices.
_LIST_VALUED = """
    MatrixInstruction WorkGroup ThreadTile MacroTile MIBlock MIWaveGroup MIWaveTile ISA ClusterDim
    SpaceFillingAlgo SFCWGM
"""
_BOOLEANS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


class ForkReader:
    """A ForkReader reads one file's forks, and counts the settings that its groups expand to."""

    def __init__(self, workload: Workload, for_tensile: bool = False) -> None:
        self._notes = workload.notes
        # Tensile copies a boolean into its library, whose loader takes no number in its place.
        self._setting = _exact_setting if for_tensile else _setting
        self._grouped_settings = 0

    def read(self, sections: Iterable[Node]) -> Forks | None:
        nodes: dict[str, Node] = {}
        for section in sections:
            for item in [section] if section.is_mapping else section.any_items():
                nodes |= item.loose_fields(("Groups", "ProblemSizes"))
        if sizes := nodes.pop("ProblemSizes", None):
            self._notes.add(
                sizes.place, "ProblemSizes here served a retired step; only the final ones count"
            )
        groups = nodes.pop("Groups", None)
        axes: list[tuple[Alternative, ...]] = [
            tuple(((name, self._setting(choice)),) for choice in _choices(node))
            for name, node in nodes.items()
        ]
        axes += map(self._read_group, groups.any_items() if groups else [])
        forks = Forks(tuple(axes))
        if forks.combinations > MOST_COMBINATIONS:
            place = (groups or next(iter(nodes.values()))).place
            raise InputError(place, "these forks make over 10^60 combinations; use shorter lists")
        return forks if axes else None

    def _read_group(self, group: Node) -> tuple[Alternative, ...]:
        if not group.is_list:
            raise InputError(
                group.place, "a group is a list of alternatives; begin each group with `- - `"
            )
        alternatives: list[Alternative] = []
        for item in group.called("a group").items():
            choices = [
                [(name, self._setting(choice)) for choice in _choices(node)]
                for name, node in item.called("an alternative").loose_fields().items()
            ]
            self._grouped_settings += len(choices) * math.prod(map(len, choices))
            if self._grouped_settings > MOST_GROUPED_SETTINGS:
                raise InputError(
                    item.place,
                    f"the lists within Groups expand to over {MOST_GROUPED_SETTINGS:,} settings; "
                    "move some out of Groups, where they need no expanding",
                )
            alternatives += product(*choices)
        return tuple(alternatives)


def _choices(node: Node) -> list[Node]:
    if node.is_empty:
        raise InputError(node.place, f"{node.name} has no value; give it one, or remove it")
    if not node.is_list:
        return [node]
    if node.name in _LIST_VALUED.split() and not any(item.is_list for item in node.any_items()):
        return [node]
    return node.items()


def _exact_setting(node: Node) -> Setting:
    is_boolean = not (node.is_list or node.is_mapping) and node.value().text.lower() in _BOOLEANS
    return bool(_setting(node)) if is_boolean else _setting(node)


def plain_data(node: Node) -> Any:
    """Returns a part of a config as Tensile's own YAML reader would give it."""
    if node.is_mapping:
        return {key: plain_data(each) for key, each in node.loose_fields().items()}
    if node.is_list:
        return list(map(plain_data, node.any_items()))
    return None if node.is_empty else _exact_setting(node)


def _setting(node: Node) -> Setting:
    if node.is_mapping:
        pairs = (f"{key}: {_setting(value)}" for key, value in node.loose_fields().items())
        return f"{{{', '.join(pairs)}}}"
    if node.is_list:
        if any(item.is_list or item.is_mapping for item in node.any_items()):
            return str([_setting(item) for item in node.items()])
        return tuple(item.value().integer(least=-(2**31)) for item in node.any_items())
    value = node.value()
    if re.fullmatch(r"[+-]?[0-9]+", value.text):
        return value.integer(-(2**62), 2**62)
    if re.fullmatch(r"[+-]?[0-9]*\.[0-9]+", value.text):
        return int(number) if (number := value.number()).is_integer() else number
    return _BOOLEANS.get(value.text.lower(), value.text)
