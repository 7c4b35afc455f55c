"""This module reads and formats durations, sizes and counts as people write them."""

import re

from sweep.core.errors import InputError

MIB = 2**20
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1, "": 1}


def parse_duration_s(text: str, place: str) -> float:
    """Reads a duration such as `90`, `90s`, `10m` or `1h30m`."""
    part = r"(\d+(?:\.\d+)?)(h|m|s|$)"
    spelled = text.strip().lower()
    if re.fullmatch(f"(?:{part})+", spelled):
        parts = re.findall(part, spelled)
        seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)
        if seconds > 0:
            return seconds
    raise InputError(place, f"{text!r} is not a positive duration; write it like 90s, 10m or 1h30m")


def format_duration(seconds: float) -> str:
    minutes, rest_s = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02d}m"
    return f"{minutes}m{rest_s:02d}s" if minutes else f"{rest_s}s"


def format_bytes(size_bytes: float) -> str:
    if size_bytes >= 1024 * MIB:
        return f"{size_bytes / (1024 * MIB):,.1f} GiB"
    return f"{size_bytes / MIB:,.1f} MiB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
