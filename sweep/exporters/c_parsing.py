"""This module reads lines and fields as the consumers' C++ does."""

import re
from collections.abc import Iterator


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(text.split("\n"), start=1)


def c_fields(line: str) -> list[str]:
    """Splits a line as std::getline does: with no quoting, and no empty field at the end."""
    return line.removesuffix(",").split(",")


def c_integer(text: str, name: str) -> int:
    """Reads an integer as std::stol does, but raises ValueError for a tail that it would lose."""
    if not (match := re.fullmatch(r"\s*([+-]?[0-9]{1,18})(?:\.0*)?\s*", text)):
        raise ValueError(f"{name} is {text[:40]!r}; write a whole number")
    return int(match[1])


def is_transposed(text: str, name: str) -> bool:
    """Reads a transpose flag, and raises ValueError for an unusual one.

    Both libraries take anything but N for transposed, which is seldom what was meant.
    """
    if text not in ("N", "T", "C", "t", "c"):
        raise ValueError(f"{name} is {text[:40]!r}, which is read as transposed; write N or T")
    return text != "N"
