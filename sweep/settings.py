"""How a sweep measures. Workers receive this, and a resumed run must agree with it."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal["race", "fixed"]
Validation = Literal["contenders", "all", "off"]


@dataclass(frozen=True)
class Settings:
    providers: tuple[str, ...] = ()  # empty means the runtime's own
    protocol: Protocol = "race"
    validate: Validation = "contenders"
    deny: tuple[str, ...] = ()
    seed: int = 0
    launch_timeout_s: float = 10.0  # the least that any launch may take before it counts as hung
