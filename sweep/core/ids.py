"""This module makes ids that stay the same across releases, since they key the run folders."""

import hashlib
import json
from dataclasses import fields
from typing import Any


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def chosen_fields(instance: Any) -> dict[str, Any]:
    """Returns a dataclass's fields that are not at their defaults, so ids survive a new field."""
    return {
        field.name: value
        for field in fields(instance)
        if (value := getattr(instance, field.name)) != field.default
    }
