"""This module reads a solution's parameters from the two usual styles of name.

Tensile writes `MT128x64x32_GRVW8_WG32_8_1`, as do the built-in providers of dense GEMMs. A grid
writes `tile=128x64,stages=3`.
"""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real

Param = int | float | str | tuple[int, ...]
Params = Mapping[str, Param]

_NUMBERS = r"\d{1,18}(?:x\d{1,18})*"
_PIECE, _VALUE = re.compile(f"(.*?)({_NUMBERS})"), re.compile(_NUMBERS)


def spelled(value: object) -> str:
    """Returns a value as a grid's names spell it."""
    if isinstance(value, tuple | list):
        return "x".join(map(spelled, value))
    return str(int(value) if isinstance(value, bool) else value)


def as_param(value: object) -> Param:
    """Returns a value in a form that any process can load. What is no number becomes text."""
    if isinstance(value, tuple | list) and all(isinstance(each, Integral) for each in value):
        return tuple(map(int, value))
    if isinstance(value, Integral):
        return value if isinstance(value, bool) else int(value)
    return float(value) if isinstance(value, Real) else spelled(value)


def _numbers(text: str) -> list[int]:
    return list(map(int, text.split("x")))


def _from_numbers(numbers: list[int]) -> Param:
    return tuple(numbers) if len(numbers) > 1 else numbers[0] if numbers else 1


def parse_name(name: str) -> Params:
    """Returns a name's parameters. `WG32_8` gives WG=(32, 8), and a bare word has the value 1."""
    if "=" in name:
        pairs = (part.partition("=")[::2] for part in name.split(","))
        return {
            key: _from_numbers(_numbers(text)) if _VALUE.fullmatch(text) else text or 1
            for key, text in pairs
        }
    found: dict[str, list[int]] = {}
    current = ""
    for piece in name.partition("#")[0].split("_"):
        match = _PIECE.fullmatch(piece)
        if key := match[1] if match else piece:
            current, found[key] = key, []
        if match:
            found.setdefault(current, []).extend(_numbers(match[2]))
    return {key: _from_numbers(numbers) for key, numbers in found.items()}


def config_from_name(name: str) -> dict[str, int | str | None]:
    """Returns the Triton config of a name like `BLOCK_SIZE_M=16,cache_modifier=None`."""
    pairs = (part.partition("=")[::2] for part in name.split(","))
    return {k: int(v) if v.isdecimal() else None if v == "None" else v for k, v in pairs}


def config_name(config: Mapping[str, object], order: Iterable[str] = ()) -> str:
    """Returns a config's name as a grid spells it. Keys that are not in `order` come last."""
    keys = (key for key in dict.fromkeys([*order, *sorted(config)]) if key in config)
    return ",".join(f"{key}={spelled(config[key])}" for key in keys)


def shared_parameters(name: str, other: str) -> int:
    """Counts the parameters that two names both give, or returns 0 if they disagree on any."""
    ours, theirs = parse_name(name), parse_name(other)
    shared = ours.keys() & theirs.keys()
    return len(shared) if all(ours[key] == theirs[key] for key in shared) else 0
