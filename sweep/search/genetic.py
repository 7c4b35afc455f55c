"""This module implements the genetic search strategy."""

import random
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sweep.core.problem import Problem
from sweep.search.parameters import Rows
from sweep.search.space import Space
from sweep.search.strategy import Adaptive
from sweep.search.transfer import Speeds, TransferHistory

_PARENTS = 12
_BATCHES_BRED = 2  # the second is for GPUs that would otherwise wait
_MUTATION_RATE = 0.15


class Genetic(Adaptive):
    """Genetic is the strategy that breeds each batch from the fastest solutions so far."""

    def __init__(
        self, problem: Problem, space: Space, seed: int, transfer: TransferHistory
    ) -> None:
        super().__init__(problem, space, seed, transfer)
        self._position = {key: position for position, key in enumerate(space.listed)}

    @cached_property
    def _genes(self) -> Rows:
        """Returns the listed solutions' parameters, scaled so that each spreads alike."""
        values = self._encoder.rows(self.space.listed, self.space)
        rows = np.sign(values) * np.log2(1 + np.abs(values))
        spreads = rows.std(axis=0)
        genes: Rows = rows[:, spreads > 1e-3] / spreads[spreads > 1e-3]
        return genes

    def rank(self, speeds: Speeds, batch: int, share_done: float) -> Sequence[str]:
        rng = self.rng(len(speeds))
        working = [key for key, speed in speeds.items() if speed and key in self.space]
        parents = sorted(working, key=lambda key: -speeds[key])[:_PARENTS]
        taken = np.zeros(len(self._position), bool)
        taken[[self._position[key] for key in speeds if key in self._position]] = True
        children: dict[str, None] = {}
        for _ in range(_BATCHES_BRED * batch if parents else 0):
            # Each wins a tournament of two.
            mother, father = (parents[min(rng.choices(range(len(parents)), k=2))] for _ in "mf")
            if self.space.in_grid(mother):
                children[self.space.child(mother, father, rng)] = None
            elif not taken.all():
                # Not every combination exists, so the child is the nearest one that does.
                distances = np.abs(self._genes - self._cross(mother, father, rng)).sum(axis=1)
                nearest = int(np.where(taken, np.inf, distances).argmin())
                taken[nearest] = True
                children[self.space.listed[nearest]] = None
        return [key for key in children if key not in speeds]

    def _cross(self, mother: str, father: str, rng: random.Random) -> Rows:
        first = self._position[mother]
        donors = first, self._position.get(father, first), rng.randrange(len(self._position))
        weights = 1 - _MUTATION_RATE, 1 - _MUTATION_RATE, 2 * _MUTATION_RATE
        columns = range(self._genes.shape[1])
        child: Rows = self._genes[rng.choices(donors, weights, k=len(columns)), columns]
        return child
