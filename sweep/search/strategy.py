"""What every strategy shares. Whatever it does not rank is tried in a seeded random order."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

from sweep.search.experience import Experience, Speeds
from sweep.search.space import Space
from sweep.workload.problem import Problem


class Strategy:
    """Ranks nothing, and so is `exhaustive` if it runs to the end and `random` if not."""

    def __init__(self, problem: Problem, space: Space, seed: int, experience: Experience) -> None:
        self.problem, self.space, self._seed = problem, space, seed

    def chance(self, step: object) -> random.Random:
        """The same numbers for the same step, so that a resumed search goes the same way."""
        return random.Random(f"{self._seed} {self.problem.id} {step}")

    def opening(self, batch: int) -> Sequence[str]:
        """What to try before anything is known. It must be quick."""
        return []


class Adaptive(Strategy, ABC):
    """Learns from the trials so far, and from earlier problems."""

    def __init__(self, problem: Problem, space: Space, seed: int, experience: Experience) -> None:
        super().__init__(problem, space, seed, experience)
        self._encoder, self._lessons = experience.encoder, experience.nearest(problem)

    def opening(self, batch: int) -> Sequence[str]:
        """The leaders of the nearest problems, in turns, for up to half a batch."""
        leaders = [list(islice(lesson.speeds, batch)) for lesson in self._lessons]
        in_turns = (each[rank] for rank in range(batch) for each in leaders if rank < len(each))
        return [key for key in dict.fromkeys(in_turns) if key in self.space][: -(-batch // 2)]

    @abstractmethod
    def rank(self, speeds: Speeds, batch: int, share_done: float) -> Sequence[str]:
        """Untried solutions, the next batch first. Runs in the background, one call at a time."""
