"""This module reads YAML as nodes, so that each value keeps its line and `N` is not false."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain

import yaml

from sweep.core.errors import InputError, suggest
from sweep.core.values import Value

MOST_EXPANDED_NODES, _DEEPEST = 2_000_000, 32


@dataclass(frozen=True)
class Node:
    """A Node is a YAML value, with the name and the file by which errors refer to it."""

    raw: yaml.Node
    name: str
    file: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.raw.start_mark.line + 1}"

    @property
    def is_empty(self) -> bool:
        return self.raw.tag == "tag:yaml.org,2002:null"

    @property
    def is_list(self) -> bool:
        return isinstance(self.raw, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, yaml.MappingNode)

    def called(self, name: str) -> "Node":
        """Returns the same node under another name."""
        return Node(self.raw, name, self.file)

    def _expect(self, kind: type[yaml.Node], remedy: str) -> None:
        if not isinstance(self.raw, kind):
            found = {"sequence": "a list", "mapping": "a mapping"}.get(getattr(self.raw, "id", ""))
            shown = found or ("empty" if self.is_empty else repr(self.raw.value[:60]))
            raise InputError(self.place, f"{self.name} is {shown}; {remedy}")

    def value(self, remedy: str = "write a single value") -> Value:
        self._expect(yaml.ScalarNode, remedy)
        return Value(self.raw.value.strip(), self.name, self.place)

    def items(self) -> list["Node"]:
        self._expect(yaml.SequenceNode, "write a list, and check its indentation")
        if not self.raw.value:
            raise InputError(self.place, f"{self.name} is an empty list; add an item")
        return [Node(item, self.name, self.file) for item in self.raw.value]

    def any_items(self) -> list["Node"]:
        """Returns the items of a list that may be empty or null."""
        return [] if self.is_empty or self.raw.value == [] else self.items()

    def one_or_more(self) -> list["Node"]:
        return self.items() if self.is_list else [self]

    def names(self) -> list[str]:
        self._expect(yaml.MappingNode, "write `key: value` lines, and check their indentation")
        return [Node(key, "a key", self.file).value().text for key, _ in self.raw.value]

    def loose_fields(self, known: Collection[str] = ()) -> dict[str, "Node"]:
        """Returns a mapping's nodes as Tensile reads them.

        The mapping may be null or have any keys, and the last of two equal keys wins. The known
        keys are respelled as in `known`. Call `require_bounded` on the file first.
        """
        if self.is_empty:
            return {}
        spelling = {key.lower(): key for key in known}
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for position, key in enumerate(self.names()):
            value = self.raw.value[position][1]
            if key == "<<":
                for mapping in Node(value, self.name, self.file).one_or_more():
                    merged = mapping.loose_fields(known) | merged
            else:
                name = spelling.get(key.lower(), key)
                own[name] = Node(value, name, self.file)
        return merged | own

    def require_bounded(self) -> None:
        """Refuses aliases that expand endlessly or too far, so that any later walk is safe."""
        measured: dict[yaml.Node, tuple[int, int]] = {}

        def measure(raw: yaml.Node, depth: int) -> tuple[int, int]:
            """Returns how many nodes and how many levels this expands to."""
            if isinstance(raw, yaml.ScalarNode):
                return 1, 0
            if depth + measured.get(raw, (0, 0))[1] > _DEEPEST:
                raise InputError(
                    Node(raw, "", self.file).place,
                    f"this is nested over {_DEEPEST} deep, or holds itself; check its aliases",
                )
            if raw not in measured:
                children = raw.value if isinstance(raw, yaml.SequenceNode) else chain(*raw.value)
                below = [measure(child, depth + 1) for child in children]
                nodes = 1 + sum(nodes for nodes, _ in below)
                if nodes > MOST_EXPANDED_NODES:
                    raise InputError(
                        Node(raw, "", self.file).place,
                        f"this expands to over {MOST_EXPANDED_NODES:,} values; "
                        "use fewer aliases, or split the file",
                    )
                measured[raw] = nodes, 1 + max((levels for _, levels in below), default=0)
            return measured[raw]

        measure(self.raw, 0)

    def fields(self, known: Collection[str], required: Collection[str] = ()) -> dict[str, "Node"]:
        """Returns a mapping's nodes, by their keys as spelled in `known`. It refuses others."""
        found: dict[str, Node] = {}
        # Each mapping is visited once, since aliases can merge one into itself or very often.
        waiting, visited = [self], set()
        while waiting:
            mapping = waiting.pop()
            if mapping.raw not in visited:
                visited.add(mapping.raw)
                own, merged = mapping._own_fields(known)
                found |= {name: node for name, node in own.items() if name not in found}
                waiting += reversed(merged)
        if missing := [name for name in required if name not in found]:
            raise InputError(self.place, f"{self.name} lacks {', '.join(missing)}; add it here")
        return found

    def _own_fields(self, known: Collection[str]) -> tuple[dict[str, "Node"], list["Node"]]:
        """Returns the keys written here, and the mappings that `<<` merges in."""
        self._expect(yaml.MappingNode, "write `key: value` lines, and check their indentation")
        spelling = {key.lower(): key for key in known}
        found: dict[str, Node] = {}
        merged: list[Node] = []
        for key_node, value_node in self.raw.value:
            key = Node(key_node, "a key", self.file).value()
            if key.text == "<<":
                merged += Node(value_node, self.name, self.file).one_or_more()
                continue
            name = spelling.get(key.text.lower())
            if not name:
                raise InputError(
                    key.place,
                    f"{key.text!r} is not a key of {self.name}; {suggest(key.text, known)}"
                    " (or check the indentation)",
                )
            if name in found:
                raise InputError(
                    key.place, f"{name} is given twice; remove one, or check the indentation"
                )
            found[name] = Node(value_node, name, self.file)
        return found, merged


def parse_yaml(text: str, file: str) -> Node:
    try:
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        index = syntax_line(error)
        shown = "".join(text.splitlines()[index : index + 1])
        raise InputError(f"{file}:{index + 1}", syntax_complaint(error, shown)) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"{file}:{line}", f"holds the control character {text[error.position]!r}; remove it"
        ) from error
    except RecursionError:
        raise InputError(file, "is nested too deeply; check its brackets and indentation") from None
    nodes = [node for raw in documents if not (node := Node(raw, "the file", file)).is_empty]
    if not nodes:
        raise InputError(file, "is empty; give a file that lists GEMMs")
    if len(nodes) > 1:
        raise InputError(nodes[1].place, "a second YAML document begins; give it a file of its own")
    return nodes[0]


def syntax_line(error: yaml.MarkedYAMLError) -> int:
    """Returns the index of the line that has the error."""
    mark = error.problem_mark
    # An open bracket or quote, or a key with no colon, is noticed only on a later line.
    if error.context_mark and "block" not in (error.context or ""):
        mark = error.context_mark
    return mark.line if mark else 0


def syntax_complaint(error: yaml.MarkedYAMLError, line: str) -> str:
    cause = ", ".join(filter(None, [error.context, error.problem]))
    return (
        f"{line.strip(' ')[:60]!r} is not valid YAML ({cause}); "
        "check the indentation (spaces, not tabs), colons, brackets and quotes here"
    )
