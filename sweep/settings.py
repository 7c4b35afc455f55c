"""How a sweep measures. Workers receive this, and a resumed run must agree with it."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal["race", "fixed"]
Validation = Literal["contenders", "all", "off"]
SearchName = Literal["auto", "exhaustive", "random", "genetic", "model"]
Load = Literal["auto", "steady", "burst"]


@dataclass(frozen=True)
class Settings:
    providers: tuple[str, ...] = ()  # empty means the runtime's own
    protocol: Protocol = "race"
    validate: Validation = "contenders"
    search: SearchName = "auto"
    max_trials: int | None = None  # distinct solutions per problem
    budget_s: float | None = None
    top: float | None = None  # the share of the workload's time that is worth tuning
    deny: tuple[str, ...] = ()
    seed: int = 0
    launch_timeout_s: float = 10.0  # the least that any launch may take before it counts as hung
    load: Load = "auto"
    # Folders of release 0.1 resume without these. See `store.manifest.stored_settings`.
    stops_early: bool = True  # `auto` ends a search when more trials would not pay
    verifies: bool = True  # winners are timed again, and a budget begins with a quick pass
