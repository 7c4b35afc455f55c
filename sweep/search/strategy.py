"""This module defines the base classes of the search strategies."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence

from sweep.core.problem import Problem
from sweep.search.space import Space
from sweep.search.transfer import Speeds, TransferHistory

_LEADERS_OFFERED = 4  # per place, since another problem may not have them all


class Strategy:
    """A Strategy chooses the order in which a search tries solutions.

    Whatever it does not rank is tried in a random order that the seed fixes. This base class ranks
    nothing, and so is `exhaustive` if it runs to the end and `random` if not.
    """

    def __init__(
        self, problem: Problem, space: Space, seed: int, transfer: TransferHistory
    ) -> None:
        self.problem, self.space, self._seed = problem, space, seed

    def rng(self, step: object) -> random.Random:
        """Returns the same numbers for a step each time, so that a resume goes the same way."""
        return random.Random(f"{self._seed} {self.problem.id} {step}")

    def opening(self, batch: int) -> Sequence[str]:
        """Returns the keys to try before anything is known. It must be quick."""
        return []


class Adaptive(Strategy, ABC):
    """An Adaptive strategy learns from the trials so far, and from earlier problems."""

    def __init__(
        self, problem: Problem, space: Space, seed: int, transfer: TransferHistory
    ) -> None:
        super().__init__(problem, space, seed, transfer)
        self._encoder, self._transfer = transfer.encoder, transfer

    def opening(self, batch: int) -> Sequence[str]:
        """Returns the leaders of the nearest problems, for up to half a batch."""
        leaders = self._transfer.leaders(self.problem, _LEADERS_OFFERED * batch)
        return [key for key in leaders if key in self.space][: math.ceil(batch / 2)]

    @abstractmethod
    def rank(self, speeds: Speeds, batch: int, share_done: float) -> Sequence[str]:
        """Returns untried keys, the best first. It runs in the background, one call at a time."""
