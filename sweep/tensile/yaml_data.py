"""This module reads and writes Tensile's YAML as plain data. Its files can have 100 MB."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from sweep.core.errors import InputError

_DEEPEST, _MOST_ALIASED_VALUES = 32, 20_000_000
_NO_KEY = object()


@dataclass
class Document:
    """A Document is a file's data, with the lines on which its lists and mappings begin."""

    file: str
    last_line: int
    data: Any = None
    alias_lines: list[int] = field(default_factory=list)
    _lines: dict[int, int] = field(default_factory=dict)  # by the container's id

    def line(self, container: object) -> int:
        return self._lines.get(id(container), 1)

    def place(self, container: object) -> str:
        return f"{self.file}:{self.line(container)}"


@dataclass
class _Open:
    """An _Open is a list or mapping whose end has not been read yet."""

    container: Any
    anchor: str | None = None
    values_before: int = 0
    key: Any = _NO_KEY

    def add(self, value: Any) -> None:
        if isinstance(self.container, list):
            self.container.append(value)
        elif self.key is _NO_KEY:
            self.key = str(value) if isinstance(value, list | dict) else value
        else:
            self.container[self.key], self.key = value, _NO_KEY


@lru_cache(2**16)
def _plain_scalar(text: str) -> Any:
    try:
        (value,) = yaml.load(f"- {text}", yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        return text
    return value if isinstance(value, int | float | None) else text


def load_yaml(text: str, file: str) -> Document:
    """Reads the file's last document from the parser's events, which no nesting can overflow."""
    document, stack = Document(file, text.rstrip().count("\n") + 1), [_Open([])]
    anchors: dict[str | None, tuple[Any, int]] = {}  # each value, and how many it expands to
    values = aliased = 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            values += 1
            if isinstance(event, yaml.ScalarEvent):
                stack[-1].add(value := event.value if event.style else _plain_scalar(event.value))
                anchors[event.anchor] = value, 1
                continue
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.CollectionStartEvent):
                if len(stack) > _DEEPEST:
                    raise InputError(f"{file}:{line}", "this is nested too deeply; check brackets")
                container: Any = [] if isinstance(event, yaml.SequenceStartEvent) else {}
                document._lines[id(container)] = line
                stack.append(_Open(container, event.anchor, values))
            elif isinstance(event, yaml.CollectionEndEvent):
                ended = stack.pop()
                stack[-1].add(ended.container)
                anchors[ended.anchor] = ended.container, values - ended.values_before
            elif isinstance(event, yaml.AliasEvent):
                value, size = anchors.get(event.anchor, (None, _MOST_ALIASED_VALUES))
                values, aliased = values + size, aliased + size
                if aliased >= _MOST_ALIASED_VALUES:
                    raise InputError(
                        f"{file}:{line}",
                        f"the alias *{event.anchor} has no anchor before it, or expands too far; "
                        "write its value out",
                    )
                stack[-1].add(value)
                document.alias_lines.append(line)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{file}:{mark.line + 1}" if mark else file,
            f"is not valid YAML ({getattr(error, 'problem', None) or getattr(error, 'reason', '')})"
            "; restore the file that Tensile wrote",
        ) from error
    document.data = stack[0].container[-1] if stack[0].container else None
    return document


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # TensileLite's library builder dies on an alias


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, default_flow_style=None, sort_keys=False)
