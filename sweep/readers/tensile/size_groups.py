"""This module turns a config's size groups into problems.

A group takes its own sizes, or else those given beside the config.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from sweep.core.kernel_spaces import KernelSpace
from sweep.core.layout import stored_shapes
from sweep.core.members import Member
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.workload import Entry, Hardware, ListedSpace, Timing, WarmStart, Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import Expansions
from sweep.readers.fields import Fields, build_problem, with_defaults
from sweep.readers.native import add_sizes
from sweep.readers.tensile.sizes import SizeLists, Sizes
from sweep.readers.text.yaml_nodes import Node
from sweep.tensile.checkout import CLASSIC
from sweep.tensile.generator import Generator

GROUPED = "is_grouped"  # a key of a kind, beside the fields of its problems
_SAMPLE_EXTENT = 4096


@dataclass(frozen=True)
class SizeGroup:
    """A SizeGroup is a part of a config: kinds of problem, their sizes, and the kernels to try."""

    place: str
    kinds: Sequence[Fields]  # all of a problem but its size. Each size is tuned as every kind.
    timing: Callable[[Problem], Timing]
    space: KernelSpace | None
    sizes: Iterable[Sizes] | None  # None takes those given beside the config
    usual_sizes: Sizes | None = None  # if there are none of those either
    batched: bool | None = True
    hardware: Hardware | None = None
    generator: Generator | None = None  # of a logic file
    warm_starts: tuple[WarmStart, ...] = ()


class LooseSizes:
    """LooseSizes holds the sizes given outside any config, in their own files or by `--size`."""

    def __init__(
        self,
        files: Sequence[Node],
        options: Sequence[str],
        defaults: InputDefaults,
        workload: Workload,
    ) -> None:
        self.files, self.options, self.defaults = files, options, defaults
        self._lists = SizeLists(workload)

    def read(self, batched: bool | None) -> Iterator[Sizes]:
        for root in self.files:
            yield from self.read_file(root, batched)
        for text in self.options:
            size = Value(text, "the size", "--size").size()
            yield Sizes("--size", 1, [size], takes_batch=batched is not False)

    def read_file(self, root: Node, batched: bool | None) -> Iterator[Sizes]:
        takes_batch = bool(self.defaults.batch) and batched is not False
        for sizes in self._lists.read(root, batched):
            yield sizes._replace(takes_batch=True) if takes_batch else sizes


def add_groups(
    groups: Sequence[SizeGroup], loose: LooseSizes, workload: Workload, expansions: Expansions
) -> None:
    """Adds the groups' problems, after those of every expansion that waits."""
    takes_loose = any(group.sizes is None for group in groups)
    if (loose.files or loose.options) and groups and not takes_loose:
        workload.notes.add(
            loose.files[0].file if loose.files else "--size",
            "every config has sizes of its own, so these take --dtype and --trans, "
            "and none of its kernels",
        )
    if not takes_loose:
        groups = [*groups, *(_lone_group(root, loose, workload) for root in loose.files)]

    counted: list[list[Sizes]] = [[] for _ in groups]
    for group, found in zip(groups, counted, strict=True):
        for sizes in _sizes_for(group, loose, workload):
            expansions.count(sizes.number * len(group.kinds), sizes.place)
            found.append(sizes)
    expansions.finish()
    batch = InputDefaults(batch=loose.defaults.batch)
    for group, found in zip(groups, counted, strict=True):
        added = (_add(group, each, batch, workload) for each in found)
        problems = dict.fromkeys(chain.from_iterable(added))
        if group.space:
            extents: Fields = dict.fromkeys("mnk", _SAMPLE_EXTENT)
            sample = _sized(group.kinds[0], extents)
            title = group.generator.title if group.generator else ""
            workload.spaces.append(
                ListedSpace(
                    group.place, group.space, sample, tuple(problems), group.hardware, title
                )
            )
    if not takes_loose:
        add_sizes(loose.options, loose.defaults, workload)


def _lone_group(root: Node, loose: LooseSizes, workload: Workload) -> SizeGroup:
    """Returns a group for a size list that no config takes, which is read like `--size`."""
    example = with_defaults({"m": 1, "n": 1, "k": 1, "batch": 1}, loose.defaults, workload)
    problem = build_problem(example, lambda _: root.place)
    names = ("trans_a", "trans_b", "a_type", "b_type", "c_type", "d_type")
    workload.notes.add(
        root.file,
        f"a size list has no types, so it is read as {problem.a_type} "
        f"{problem.trans_a}{problem.trans_b}; --dtype and --trans change that",
    )
    kind = {name: getattr(problem, name) for name in names}
    sizes = loose.read_file(root, None)
    return SizeGroup(root.place, [kind], lambda _: Timing(), space=None, sizes=sizes)


def _sizes_for(group: SizeGroup, loose: LooseSizes, workload: Workload) -> Iterable[Sizes]:
    if group.sizes is not None:
        return group.sizes
    if loose.files or loose.options:
        return loose.read(group.batched)
    if group.usual_sizes:
        workload.notes.add(group.place, "no sizes are given, so Tensile's default ones are used")
        return [group.usual_sizes]
    workload.unsized.append(group.place)
    return []


def _add(
    group: SizeGroup, sizes: Sizes, batch: InputDefaults, workload: Workload
) -> Iterator[Problem]:
    spaces = (group.space,) if group.space else ()
    for stated in sizes.each:
        size = with_defaults(stated, batch, workload) if sizes.takes_batch else stated
        if 0 in (size["m"], size["n"], size["k"], size.get("batch")):
            workload.skipped.add(sizes.place, "a size is 0")
            continue
        fitted = _drop_short_lds(size, group.kinds[0], sizes.place, workload)
        for position, kind in enumerate(group.kinds):
            problem = _sized(kind, fitted)
            if sizes.extras:
                problem = replace(problem, extras=tuple(sorted(problem.extras + sizes.extras)))
            listed = 1 if position == 0 else 0  # the file lists the size once for all kinds
            timing, from_rocblas = group.timing(problem), group.generator is CLASSIC
            entry = Entry(problem, timing, sizes.calls, spaces, from_rocblas, group.warm_starts)
            workload.add_entry(entry, listed)
            yield problem


def _sized(kind: Fields, size: Fields) -> Problem:
    fields = kind | size
    if fields.pop(GROUPED, False):
        fields["members"] = (Member(**{key: size[key] for key in Member._fields if key in size}),)
    return Problem.fill(**fields)


def _drop_short_lds(size: dict[str, int], kind: Fields, place: str, workload: Workload) -> Fields:
    """Returns the size without the leading dimensions that are too small for their matrix."""
    fitted = dict(size)
    shapes = stored_shapes(size["m"], size["n"], size["k"], kind["trans_a"], kind["trans_b"])
    for name, (rows, _) in shapes.items():
        if fitted.get(f"ld{name}", rows) < rows and fitted.pop(f"ld{name}") > 0:
            workload.notes.add(place, f"ld{name} is too small for the matrix, and is raised")
    return fitted
