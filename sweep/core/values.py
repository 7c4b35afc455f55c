"""This module parses single values from files and options. Each error names value and remedy."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sweep.core.dtypes import ALIASES, COMPUTE_TYPES, MATRIX_TYPES
from sweep.core.errors import InputError, suggest

LARGEST_EXTENT = 2**31 - 1  # no library takes a larger size

_WHOLE = re.compile(r"[+-]?[0-9]{1,30}")
_LEADING_ZERO = re.compile(r"[+-]?0[0-9]")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Value(NamedTuple):
    """A Value is a piece of input text, with the name and the place to quote in an error."""

    text: str
    name: str  # the key or option that it was given for
    place: str

    def error(self, complaint: str) -> InputError:
        shown = self.text if len(self.text) <= 60 else f"{self.text[:60]}..."
        return InputError(self.place, f"{self.name} is {shown!r}, {complaint}")

    def integer(self, least: int = 1, most: int = LARGEST_EXTENT) -> int:
        if not _WHOLE.fullmatch(self.text):
            raise self.error("which is not a whole number; write digits only, such as 128")
        # YAML splits [1,024] in two, and some programs take 010 for eight.
        if _LEADING_ZERO.match(self.text):
            raise self.error("which begins with 0; write no leading zero or thousands separator")
        number = int(self.text)
        if not least <= number <= most:
            raise self.error(f"which is out of range; use {least} to {most}")
        return number

    def number(self) -> float:
        try:
            number = float(self.text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error("which is not a finite number; write one such as 1 or 0.5")
        return number

    def share(self, barred: int | None) -> float:
        """Reads `95%` or `0.95`. Of 0 and 1, the `barred` one has no meaning here."""
        text = self.text.strip()
        share = self._replace(text=text.removesuffix("%")).number() / (100 if "%" in text else 1)
        if not 0 <= share <= 1 or share == barred:
            bound = {0: "above 0", 1: "below 100%", None: "up to 100%"}[barred]
            raise self.error(f"which is not a share {bound}; write it like 5% or 0.05")
        return share

    @property
    def is_boolean(self) -> bool:
        return self.text.lower() in _TRUE + _FALSE

    def boolean(self) -> bool:
        if not self.is_boolean:
            raise self.error("which is not a boolean; write true or false")
        return self.text.lower() in _TRUE

    def choice(self, choices: Collection[str]) -> str:
        """Returns the choice that the text names, in any letter case."""
        for choice in choices:
            if choice.lower() == self.text.lower():
                return choice
        raise self.error(f"which is not known; {suggest(self.text, choices)}")

    def element_type(self) -> str:
        return self._type(MATRIX_TYPES, ALIASES)

    def compute_type(self) -> str:
        return self._type(COMPUTE_TYPES, ALIASES | {"x": "xf32", "tf32": "xf32"})

    def _type(self, known: Collection[str], aliases: Mapping[str, str]) -> str:
        # The ROCm libraries write f16_r and c_f32_fast_f16_r for our f16 and f32_f16.
        name = self.text.lower().removesuffix("_r").removeprefix("c_").replace("_fast", "")
        name = name.removeprefix("torch.")
        name = aliases.get(name, name)
        if name not in known:
            suffix = "_r" if self.text.lower().endswith("_r") else ""
            spelled = [each if each.endswith("_c") else each + suffix for each in known]
            raise self.error(f"which is not such a type; {suggest(self.text, spelled)}")
        return name

    def size(self) -> dict[str, int]:
        parts = re.split(r" *[xX\u00d7] *", self.text.strip())
        if len(parts) not in (3, 4):
            raise self.error("which is not a size; write MxNxK or MxNxKxBATCH, such as 512x512x64")
        return {
            name: Value(part, f"{name} in {self.text}", self.place).integer()
            for name, part in zip(("m", "n", "k", "batch"), parts, strict=False)
        }
