"""This module tidies the reasons that a run stored, and finds the cause that they share."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# Older releases stored a crashed process's output as it was, with NUL bytes and colour codes.
_COLOUR_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"
_CONTROLS = r" *[\x00-\x1f\x7f-\x9f][\x00-\x20\x7f-\x9f]*"
_NUMBER = r"\b(0x[0-9a-f]+|\d[\d.,]*(e[-+]?\d+)?)\b"


def plain_reason(reason: str | None) -> str:
    """Returns the reason's words, with one space in place of each run of control characters."""
    return re.sub(_CONTROLS, " ", re.sub(_COLOUR_CODE, "", reason or "")).strip(" ")


def plain_reasons(reasons: pa.Array) -> pa.Array:
    """Returns `plain_reason` of each element."""
    uncoloured = pc.replace_substring_regex(reasons, _COLOUR_CODE, "")
    return pc.utf8_trim(pc.replace_substring_regex(uncoloured, _CONTROLS, " "), " ")


def causes_of(reasons: pa.Array) -> pa.Array:
    """Returns each reason with # for its numbers, so that reasons of one cause become equal."""
    return pc.replace_substring_regex(reasons, _NUMBER, "#")
