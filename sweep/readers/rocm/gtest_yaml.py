"""This module parses YAML as the ROCm test suites mean it.

Nested lists flatten, and `A..B..STEP` is a list. The tree is made from libyaml's events, which is
quick, keeps `N` a string, and needs no recursion.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import yaml

from sweep.core.errors import InputError
from sweep.readers.rocm.includes import Spliced
from sweep.readers.text.yaml_nodes import syntax_complaint, syntax_line

MOST_VALUES, MOST_RANGE_VALUES, DEEPEST = 5_000_000, 1_000_000, 32
_RANGE = re.compile(r"(-?\d{1,19}) *\.\. *(-?\d{1,19})(?: *\.\. *(-?\d{1,19}))?")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0*")
_WORDS = {"true": "1", "false": "0", "null": "", "~": "", ".nan": "nan", ".inf": "inf"}


class Scalar(str):
    """A Scalar is the text of a single value, with the place where it was written.

    Equal values have equal text: `true`, `1.0` and `1` are all "1". Null is empty.
    """

    __slots__ = ("place",)
    place: str


class Span(Scalar):
    """A Span stands in a list for the values of a range, so that they can be counted unmade."""

    numbers: range

    @cached_property
    def values(self) -> list[Scalar]:
        return [scalar(str(number), self.place) for number in self.numbers]


class YamlMapping(dict[str, "Item | list[Item]"]):
    """A YamlMapping is a mapping with lower-case keys, and the place where it was written."""

    __slots__ = ("anchor", "place")
    anchor: str  # the last one written before it
    place: str


Item: TypeAlias = Scalar | YamlMapping
Tree: TypeAlias = Item | list[Item]


@dataclass
class Document:
    """A Document is one YAML document: its tree, and a flat list of its mappings."""

    root: Tree = field(default_factory=list)
    tables: list[YamlMapping] = field(default_factory=list)  # as written, so an alias repeats none


@dataclass
class _Open:
    """An _Open is a list or a mapping whose end the parser has not reached yet."""

    tree: YamlMapping | list[Item]
    anchor: str | None
    key: str | None = None
    depth: int = 0


def scalar(text: str, place: str) -> Scalar:
    whole = _WHOLE_FLOAT.fullmatch(text)
    made = Scalar(whole[1] if whole else _WORDS.get(text.lower(), text))
    made.place = place
    return made


def items(tree: Tree) -> list[Item]:
    return tree if isinstance(tree, list) else [tree]


def choices(tree: Tree) -> list[Item]:
    """Works like `items`, but each range is replaced by its values."""
    return [
        value
        for each in items(tree)
        for value in (each.values if isinstance(each, Span) else [each])
    ]


def load(source: Spliced) -> list[Document]:
    text, builder = "\n".join(source.lines), _TreeBuilder()
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if event.start_mark:
                builder.take(event, source.place(event.start_mark.line))
    except yaml.MarkedYAMLError as error:
        index = syntax_line(error)
        line = "".join(source.lines[index : index + 1])
        raise InputError(source.place(index), syntax_complaint(error, line)) from error
    except yaml.reader.ReaderError as error:
        index = text.encode().count(b"\n", 0, error.position)
        raise InputError(source.place(index), "holds a control character; remove it") from error
    return builder.documents


class _TreeBuilder:
    def __init__(self) -> None:
        self.documents: list[Document] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Tree, int]] = {}
        self._last_anchor = ""
        self._values = self._range_values = 0

    def take(self, event: yaml.Event, place: str) -> None:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(
                    place,
                    f"*{event.anchor} has no anchor before it; correct the name, or add an "
                    "`include:` of the file that defines it, such as the library's *_common.yaml",
                )
            self._put(*self._anchors[event.anchor], None, place)
        elif isinstance(event, yaml.ScalarEvent):
            self._last_anchor = event.anchor or self._last_anchor
            self._put(self._scalar(event.value.strip(), place), 0, event.anchor, place)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._last_anchor = event.anchor or self._last_anchor
            self._require_shallow(len(self._open), place)
            is_table = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_Open(self._table(place) if is_table else [], event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            self._require_shallow(closed.depth, place)
            self._put(closed.tree, closed.depth + 1, closed.anchor, place)
        elif isinstance(event, yaml.DocumentStartEvent):
            self.documents.append(Document())
            self._anchors, self._last_anchor = {}, ""

    def _require_shallow(self, depth: int, place: str) -> None:
        if depth >= DEEPEST:
            raise InputError(
                place, f"this is nested over {DEEPEST} deep; check its brackets and aliases"
            )

    def _table(self, place: str) -> YamlMapping:
        table = YamlMapping()
        table.place, table.anchor = place, self._last_anchor
        self.documents[-1].tables.append(table)
        return table

    def _scalar(self, text: str, place: str) -> Tree:
        if not (found := _RANGE.fullmatch(text)):
            return scalar(text, place)
        first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
        if not step:
            raise InputError(place, f"the range {text} has a step of 0; use one of 1 or more")
        self._range_values += max(0, (last - first) // step + 1)
        if self._range_values > MOST_RANGE_VALUES:
            raise InputError(
                place,
                f"with {text}, the ranges hold over {MOST_RANGE_VALUES:,} values; "
                "use a larger step",
            )
        span = Span(text)
        span.place, span.numbers = place, range(first, last + 1, step)
        return [span] if span.numbers else []

    def _count(self, values: int, place: str) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise InputError(
                place,
                f"this expands to over {MOST_VALUES:,} values; "
                "use fewer aliases, or split the file",
            )

    def _put(self, tree: Tree, depth: int, anchor: str | None, place: str) -> None:
        if anchor:
            self._anchors[anchor] = tree, depth
        if not self._open:
            self.documents[-1].root = tree
            return
        parent = self._open[-1]
        parent.depth = max(parent.depth, depth)
        if isinstance(parent.tree, list):
            self._count(len(items(tree)), place)
            parent.tree += items(tree)
        elif parent.key is None:
            if not isinstance(tree, Scalar):
                raise InputError(place, "a key here is not a name; check its brackets and colons")
            parent.key = tree.lower()
        else:
            if parent.key == "<<":
                self._merge(parent.tree, tree, place)
            else:
                parent.tree[parent.key] = tree
            parent.key = None

    def _merge(self, table: YamlMapping, merged: Tree, place: str) -> None:
        for each in items(merged):
            if not isinstance(each, YamlMapping):
                raise InputError(place, "<< merges only mappings; check the anchor's indentation")
            self._count(len(each) + 1, place)
            for key, value in each.items():
                table.setdefault(key, value)
