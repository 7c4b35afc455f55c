"""This module reads Tensile's `Exact` and `Range` sizes, and counts them before expanding them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product, tee
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.workload import Workload
from sweep.readers.fields import MOST_CALLS
from sweep.readers.text.yaml_nodes import Node

_LEADING = ("ldd", "ldc", "lda", "ldb")
_STRIDES = {f"strides{name.upper()}": name for name in "abcd"}


class Sizes(NamedTuple):
    """Sizes holds the sizes that one `Exact` or `Range` item expands to.

    Each size sets m, n and k, and may set batch, lds and strides.
    """

    place: str
    number: int
    each: Iterable[dict[str, int]]
    calls: int = 1
    extras: tuple[str, ...] = ()
    takes_batch: bool = False  # `--batch` supplies a batch that is left out


@dataclass(frozen=True)
class _Range:
    """A _Range makes its sizes anew for each size group that shares it."""

    steps: dict[str, Sequence[int]]
    copies: dict[str, str]  # each of these dimensions equals another

    def __iter__(self) -> Iterator[dict[str, int]]:
        for values in product(*reversed(self.steps.values())):  # the first dimension runs fastest
            size = dict(zip(reversed(self.steps), values, strict=True))
            yield size | {name: size[source] for name, source in self.copies.items()}


class SizeLists:
    """SizeLists reads each list of sizes once, though thousands of size groups may share it."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._lists: dict[tuple[Node, bool | None], Iterator[Sizes]] = {}

    def read(self, node: Node, batched: bool | None) -> Iterator[Sizes]:
        """Yields each item's sizes. It reads no further than asked, so that counting can stop."""
        unread = self._lists.get((node, batched)) or _read_sizes(node, batched, self._workload)
        self._lists[node, batched], sizes = tee(unread)
        return sizes


def _read_sizes(node: Node, batched: bool | None, workload: Workload) -> Iterator[Sizes]:
    """Yields each item's sizes. If `batched` is None, an item's length shows if it has a batch."""
    for item in node.any_items():
        nodes = item.called("a size").fields(("Exact", "Range", "MinStride", "Conv"))
        for kind, child in nodes.items():
            if kind == "MinStride":
                workload.notes.add(child.place, "MinStride has no effect here")
            elif kind == "Conv":
                workload.skipped.add(child.place, "a convolution is not a GEMM")
            elif kind == "Range":
                yield _read_range(child, batched, workload)
            elif child.is_mapping:
                yield _read_strided(child, batched)
            else:
                yield Sizes(child.place, 1, [_read_exact(child, batched)])


def _dimensions(batched: bool | None, length: int) -> tuple[str, ...]:
    has_batch = length not in (3, 7) if batched is None else batched
    return ("m", "n", "batch", "k") if has_batch else ("m", "n", "k")


def _wrong_length(node: Node, batched: bool | None) -> InputError:
    wanted = {
        True: "with `Batched: true`, write [M, N, batch, K]",
        False: "without `Batched: true`, write [M, N, K]",
        None: "write [M, N, batch, K] or [M, N, K]",
    }[batched]
    return InputError(
        node.place,
        f"{node.name} has {len(node.items())} entries; {wanted}, then all or none of "
        + ", ".join(_LEADING),
    )


def _read_exact(node: Node, batched: bool | None) -> dict[str, int]:
    items = node.items()
    names = _dimensions(batched, len(items))
    if len(items) - len(names) not in (0, len(_LEADING)):
        raise _wrong_length(node, batched)
    return {
        name: item.called(f"{name} of {node.name}").value().integer(-1 if name in _LEADING else 0)
        for name, item in zip(names + _LEADING, items, strict=False)
    }


def _read_strided(node: Node, batched: bool | None) -> Sizes:
    nodes = node.fields(("sizes", "count", *_STRIDES), required=["sizes"])
    size, extras = _read_exact(nodes["sizes"], batched), []
    for key, name in _STRIDES.items():
        items = nodes[key].any_items() if key in nodes else []
        if len(items) > 3:
            raise InputError(nodes[key].place, f"{key} is too long; write [1, ld, batch stride]")
        for field, item in zip(("step", f"ld{name}", f"stride_{name}"), items, strict=False):
            value = item.value()
            number = value.integer(-1, LARGEST_STRIDE) if "stride" in field else value.integer(-1)
            if field == "step":
                if number not in (-1, 1):
                    extras.append(f"element_stride_{name}={number}")
            elif number != -1:
                size[field] = number
    calls = nodes["count"].value().integer(most=MOST_CALLS) if "count" in nodes else 1
    return Sizes(node.place, 1, [size], calls, tuple(extras))


def _read_range(node: Node, batched: bool | None, workload: Workload) -> Sizes:
    items = node.items()
    names = _dimensions(batched, len(items))
    if len(items) > len(names + _LEADING):
        raise _wrong_length(node, batched)
    steps: dict[str, Sequence[int]] = {}
    copies = dict.fromkeys(names[len(items) :], "m")
    for position, (name, item) in enumerate(zip(names + _LEADING, items, strict=False)):
        if item.is_list:
            steps[name] = _read_steps(item.called(f"{name} of Range"), workload)
            continue
        value = item.called(f"{name} of Range").value()
        if (source := value.integer(least=0)) >= position:
            raise value.error(
                f"but a bare number copies an earlier dimension (0 is M); "
                f"write [{source}] for a size"
            )
        copied = (names + _LEADING)[source]
        copies[name] = copies.get(copied, copied)
    return Sizes(node.place, math.prod(map(len, steps.values())), _Range(steps, copies))


def _read_steps(node: Node, workload: Workload) -> Sequence[int]:
    numbers = [item.value().integer(least=0) for item in node.items()]
    if len(numbers) > 4:
        raise InputError(
            node.place,
            f"{node.name} has {len(numbers)} numbers; write [size], [first, last], "
            "[first, step, last] or [first, step, growth, last]",
        )
    first, last = numbers[0], numbers[-1]
    if last < first:
        workload.notes.add(
            node.place, "a Range ends before it begins, so only its first size counts"
        )
    if last <= first:
        return [first]
    step = first if len(numbers) == 2 else numbers[1]
    growth = numbers[2] if len(numbers) == 4 else 0
    if not growth:
        if not step:
            raise InputError(node.place, f"{node.name} has a step of 0; use 1 or more")
        return range(first, last + 1, step)
    sizes = [first]
    while sizes[-1] + step <= last:
        sizes.append(sizes[-1] + step)
        step += growth
    return sizes
