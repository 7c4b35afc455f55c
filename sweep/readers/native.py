"""This module reads gemm-sweep's own YAML, and the `--size` option that abbreviates it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.fields import DERIVATIVES, READ_FIELD
from sweep.core.members import Member, read_members
from sweep.core.routing import read_routing
from sweep.core.units import MIB
from sweep.core.values import Value
from sweep.core.workload import Entry, Timing, Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import MOST_PROBLEMS, Expansions
from sweep.readers.fields import MOST_CALLS, Fields, build_problem, with_defaults
from sweep.readers.text.yaml_nodes import Node

_AXES = ("sizes", *READ_FIELD)
_GROUP_KEYS = (*_AXES, "calls", "timing", "from_rocblas", "from_aiter", "signatures")
_OF_MEMBERS = ("sizes", *Member._fields)
_TIMING_KEYS = ("cold", "hot", "rotating_mib", "workspace_mib", "flush")


class _Axis(NamedTuple):
    """An _Axis holds the values of one key, whose ranges are not yet expanded."""

    name: str
    parts: list[Sequence[object]]
    length: int
    with_batch: int  # how many of them are sizes with a batch of their own

    def choices(self) -> Iterator[Fields]:
        for part in self.parts:
            for value in part:
                yield value if isinstance(value, dict) else {self.name: value}


class _Group(NamedTuple):
    """A _Group is one item of `problems`, together with the top-level keys."""

    nodes: dict[str, Node]
    axes: dict[str, _Axis]
    timing: Timing

    @property
    def length(self) -> int:
        lengths = {name: axis.length for name, axis in self.axes.items()}
        if "sizes" in lengths:
            own = self.axes["sizes"].with_batch
            lengths["sizes"] = own + (lengths["sizes"] - own) * lengths.pop("batch", 1)
        return math.prod(lengths.values())


def _range(value: Value) -> Sequence[int]:
    """Reads `8`, `8..64..8` (a step) or `8..4096..x2` (a factor). Both ends are included."""
    if ".." not in value.text:
        return [value.integer()]
    match = re.fullmatch(r"(\d+) *\.\. *(\d+)(?: *\.\. *(x?)(\d+))?", value.text)
    if not match:
        raise value.error("which is not a range; write FIRST..LAST..STEP or FIRST..LAST..xFACTOR")
    first = value._replace(text=match[1]).integer()
    last = value._replace(text=match[2], name=f"the end of {value.text}").integer(least=first)
    step = Value(match[4] or "1", f"the step of {value.text}", value.place)
    if match[3]:
        factor = step.integer(least=2)
        return [size for power in range(32) if (size := first * factor**power) <= last]
    sizes = range(first, last + 1, step.integer())
    if len(sizes) > MOST_PROBLEMS:
        raise value.error(f"which has over {MOST_PROBLEMS:,} sizes; use a larger step")
    return sizes


def read_native(
    root: Node, defaults: InputDefaults, workload: Workload, expansions: Expansions
) -> None:
    shared = root.fields((*_GROUP_KEYS, "problems"))
    listed = shared.pop("problems", None)
    read_axis, groups = cache(_read_axis), []  # many groups may share one long list
    for item in listed.items() if listed else [root]:
        own = item.called("this problem").fields(_GROUP_KEYS) if listed else shared
        timing = _read_timing(each["timing"] for each in (shared, own) if "timing" in each)
        nodes = shared | own
        _require_sizes(item.place, nodes)
        axes = {name: read_axis(node) for name, node in nodes.items() if name in _AXES}
        groups.append(_Group(nodes, axes, timing))
        expansions.count(groups[-1].length, item.place)
    workload.column_major[root.file] = "gemm-sweep's YAML"

    def add_problems() -> None:
        for group in groups:
            _add_group(group, defaults, workload)

    expansions.submit(add_problems)


def _read_timing(nodes: Iterable[Node]) -> Timing:
    fields: Fields = {}
    for node in nodes:
        if node.is_empty:
            continue
        for key, child in node.fields(_TIMING_KEYS).items():
            if key == "flush":
                fields[key] = child.value().boolean()
            elif key.endswith("_mib"):
                fields[key.replace("_mib", "_bytes")] = child.value().integer(least=0) * MIB
            else:
                fields[key] = child.value().integer(least=0 if key == "cold" else 1)
    return Timing(**fields)


def _require_sizes(place: str, nodes: dict[str, Node]) -> None:
    if "members" in nodes:
        if also := [name for name in nodes if name in _OF_MEMBERS or name.startswith("stride_")]:
            raise InputError(
                nodes[also[0]].place,
                f"{also[0]} is given beside members; remove it, and write sizes and leading "
                "dimensions in each member, as in 512x16x64/lda=72",
            )
        return
    if "sizes" in nodes and (also := [name for name in "mnk" if name in nodes]):
        raise InputError(nodes[also[0]].place, f"{also[0]} is given beside sizes; keep only one")
    if "sizes" not in nodes and (missing := [name for name in "mnk" if name not in nodes]):
        raise InputError(
            place,
            f"this problem lacks {', '.join(missing)}; give m, n and k, or `sizes: [512x512x64]`",
        )


def _add_group(group: _Group, defaults: InputDefaults, workload: Workload) -> None:
    nodes, timing = group.nodes, group.timing
    axes = {name: list(axis.choices()) for name, axis in group.axes.items()}
    clamps = {"activation": "clamp"} in axes.get("activation", [])
    derives = any({"activation": each} in axes.get("activation", []) for each in DERIVATIVES)
    for keys, is_met, needed in [
        (("clamp_low", "clamp_high"), clamps, "activation: clamp"),
        (("lde", "stride_e"), "e_type" in axes or derives, "e_type: f16"),
    ]:
        if not is_met and (unused := [key for key in keys if key in axes]):
            raise InputError(
                nodes[unused[0]].place,
                f"{unused[0]} has no effect here; remove it, or add `{needed}`",
            )
    if "sizes" in axes and (batches := axes.pop("batch", None)):
        # A size with a batch of its own is listed once, not once for each `batch`.
        axes["sizes"] = [
            size | batch
            for size in axes["sizes"]
            for batch in ([{}] if "batch" in size else batches)
        ]
    calls = nodes["calls"].value().integer(most=MOST_CALLS) if "calls" in nodes else 1
    from_rocblas = "from_rocblas" in nodes and nodes["from_rocblas"].value().boolean()
    from_aiter = "from_aiter" in nodes and nodes["from_aiter"].value().boolean()
    listed = nodes["signatures"].one_or_more() if "signatures" in nodes else ()
    signatures = tuple(each.value().text for each in listed)
    for combination in product(*axes.values()):
        fields = {name: value for fields in combination for name, value in fields.items()}
        problem = build_problem(
            with_defaults(fields, defaults, workload), lambda key: nodes[key].place
        )
        entry = Entry(
            problem,
            timing,
            calls,
            from_rocblas=from_rocblas,
            signatures=signatures,
            from_aiter=from_aiter,
        )
        workload.add_entry(entry, listed=1)


def _read_axis(node: Node) -> _Axis:
    wanted = "MxNxK or MxNxKxBATCH" if node.name == "sizes" else "a value or a list of values"
    values = [item.value(f"write {wanted}") for item in node.one_or_more()]
    parts: list[Sequence[object]]
    with_batch = 0
    if node.name == "members":  # its list is one group, and not several choices
        if not (members := read_members(values[0]._replace(text=" ".join(v.text for v in values)))):
            raise InputError(node.place, "members is empty; list sizes such as 512x16x64")
        parts = [[members]]
    elif node.name == "routing" and values[0].text.isdecimal():  # likewise, one recording
        parts = [[read_routing(values[0]._replace(text=" ".join(each.text for each in values)))]]
    elif node.name == "sizes":
        parts = [sizes := [value.size() for value in values]]
        with_batch = sum("batch" in size for size in sizes)
    elif node.name in ("m", "n", "k", "batch"):
        parts = list(map(_range, values))
    else:
        parts = [list(map(READ_FIELD[node.name], values))]
    return _Axis(node.name, parts, sum(map(len, parts)), with_batch)


def add_sizes(sizes: Iterable[str], defaults: InputDefaults, workload: Workload) -> None:
    for size in sizes:
        fields = with_defaults(Value(size, "the size", "--size").size(), defaults, workload)
        workload.add(build_problem(fields, lambda _: "--size"), Timing())
