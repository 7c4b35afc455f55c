"""This module divides one problem's search among the providers that race on it."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import Trial, in_turns, split_key
from sweep.search.search import Search
from sweep.search.space import Space
from sweep.search.transfer import ProviderHistories


def _shares(trials: int, spaces: Mapping[str, Space], first: Iterable[str]) -> Counter[str]:
    """Divides trials among providers: one for each key in `first`, and the rest evenly."""
    providers = [split_key(key)[0] for key in dict.fromkeys(first)]
    least = Counter([each for each in providers if each in spaces][:trials])

    def up_to(level: int) -> Counter[str]:
        return Counter({p: min(max(least[p], level), space.size) for p, space in spaces.items()})

    too_high = bisect(range(trials + 1), trials, key=lambda level: up_to(level).total())
    shares = up_to(too_high - 1)
    shares.update(islice(up_to(too_high) - shares, trials - shares.total()))
    return shares


class DividedSearch:
    """A DividedSearch runs a Search for each provider, and proposes their solutions in turns.

    An application can load only its own library's winner. One search of all providers would spend
    its trials on the fastest, and leave the others' files untuned.
    """

    def __init__(
        self,
        names: Mapping[str, str],  # of the strategies, by provider
        problem: Problem,
        spaces: Mapping[str, Space],
        urgent: Sequence[str],
        settings: Settings,
        histories: ProviderHistories,
        earlier: Sequence[Trial],  # from a quick pass, or from before a resume
    ) -> None:
        own_settings = dict.fromkeys(spaces, settings)
        if settings.max_trials and len(spaces) > 1:
            shares = _shares(settings.max_trials, spaces, [*(t.key for t in earlier), *urgent])
            own_settings = {p: replace(settings, max_trials=shares[p]) for p in spaces if shares[p]}
        self.parts = {
            provider: Search(
                names[provider],
                problem,
                spaces[provider],
                own,
                histories.of(provider),
                urgent=[key for key in urgent if split_key(key)[0] == provider],
            )
            for provider, own in own_settings.items()
        }
        self._urgency = {key: place for place, key in enumerate(dict.fromkeys(urgent))}
        self._spent_s = dict.fromkeys(self.parts, 0.0)
        self.observe(earlier)

    @property
    def name(self) -> str:
        names = (part.name for part in self.parts.values())
        return next((name for name in names if name != "exhaustive"), "exhaustive")

    @property
    def speeds(self) -> dict[str, float]:
        return {key: speed for part in self.parts.values() for key, speed in part.speeds.items()}

    @property
    def left(self) -> int:
        return sum(part.left for part in self.parts.values())

    @property
    def expected_trials(self) -> int:
        return sum(part.expected_trials for part in self.parts.values())

    def observe(self, trials: Sequence[Trial]) -> None:
        for provider, part in self.parts.items():
            part.observe(trial for trial in trials if split_key(trial.key)[0] == provider)

    def review(self, spent_s: float, importance: float) -> None:
        """Reviews the parts that go on, which share the time spent since the last review."""
        going_on = [provider for provider, part in self.parts.items() if part.left]
        fresh_s = spent_s - sum(self._spent_s.values())
        for provider in going_on:
            self._spent_s[provider] += fresh_s / len(going_on)
        for provider, part in self.parts.items():
            part.review(self._spent_s[provider], importance)

    def _merged(self, batches: Iterable[list[str]]) -> list[str]:
        return sorted(in_turns(batches), key=lambda key: self._urgency.get(key, len(self._urgency)))

    def next_batch(self) -> list[str]:
        parts = self.parts.values()
        # One part's urgent keys may fill several batches, and must not wait for another's trials.
        urgent = [part.urgent_batch() for part in parts if len(parts) > 1]
        return self._merged([*urgent, *map(Search.next_batch, parts)])

    def spare_batch(self) -> list[str]:
        return self._merged(map(Search.spare_batch, self.parts.values()))
