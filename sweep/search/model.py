"""A search led by extremely randomised trees, which start from what similar problems showed."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.search.experience import Experience, Speeds, condensed
from sweep.search.features import features, likeliest_compute_units
from sweep.search.parameters import Rows
from sweep.search.space import Space
from sweep.search.strategy import Adaptive
from sweep.workload.problem import Problem

_TREES = 24
# These bound the time of one fit, whatever the size of the space or the length of the run.
_MOST_OWN_ROWS = 500
_GRID_SAMPLE, _GRID_CHILDREN, _GRID_PARENTS = 500, 1500, 16
_BATCHES_RANKED = 8
_OPTIMISM = 1.0  # how many of the trees' standard deviations count in a solution's favour
_PRIOR_WORTH_ROWS = 8
# Near twins tell little about each other, so a batch is spread over tiles until near the end.
_MOST_PER_TILE, _SHARE_EXPLORING = 2, 0.75


class _Pool(NamedTuple):
    """The solutions to choose among, and those tried."""

    keys: list[str]
    position: dict[str, int]
    features: Rows  # with the prior as the last column
    tiles: list[tuple[float, float]]


def _targets(speeds: Speeds) -> NDArray[np.float64]:
    """Squared, so that the trees spend their splits on the fast end."""
    values = np.fromiter(speeds.values(), float)
    squares: NDArray[np.float64] = (values / (values.max() or 1)) ** 2
    return squares


def _predict(known: Rows, targets: NDArray[Any], asked: Rows, chance: random.Random) -> Any:
    """A row of predictions per tree. A forest object would spend longer on checks than on trees."""
    import sklearn  # takes a second, which `plan` and exhaustive runs need not pay
    from sklearn.tree import ExtraTreeRegressor

    state = np.random.RandomState(chance.getrandbits(32))
    with sklearn.config_context(skip_parameter_validation=True):
        trees = [ExtraTreeRegressor(max_features=0.5, random_state=state) for _ in range(_TREES)]
        fitted = [tree.fit(known, targets, check_input=False) for tree in trees]
        return np.array([tree.tree_.predict(asked)[:, 0] for tree in fitted])


class Model(Adaptive):
    def __init__(self, problem: Problem, space: Space, seed: int, experience: Experience) -> None:
        super().__init__(problem, space, seed, experience)
        self._compute_units = experience.compute_units
        self._pool: _Pool | None = None

    def rank(self, speeds: Speeds, batch: int, share_done: float) -> Sequence[str]:
        chance = self.chance(len(speeds))
        if self.space.grids or not self._pool:
            self._pool = self._gather(speeds, chance)
        pool = self._pool
        known = {key: speed for key, speed in speeds.items() if key in pool.position}
        own = condensed(known, _MOST_OWN_ROWS)
        rows = pool.features[[pool.position[key] for key in own]]
        guesses = _predict(rows, _targets(own), pool.features, chance)
        promise = guesses.mean(axis=0) + _OPTIMISM * guesses.std(axis=0)
        promise += pool.features[:, -1] * _PRIOR_WORTH_ROWS / len(own)
        # Shuffled first, so that ties do not fall to whatever the library lists first.
        order = np.random.default_rng(chance.getrandbits(32)).permutation(len(promise))
        order = order[np.argsort(-promise[order], kind="stable")]
        untried = [position for position in order.tolist() if pool.keys[position] not in speeds]
        spread = _spread(untried, pool.tiles, batch) if share_done < _SHARE_EXPLORING else []
        ranked = dict.fromkeys([*spread, *untried[: _BATCHES_RANKED * batch]])
        return [pool.keys[position] for position in ranked]

    def _gather(self, speeds: Speeds, chance: random.Random) -> _Pool:
        keys = list(dict.fromkeys([*self.space.listed, *self._from_grids(speeds, chance), *speeds]))
        groups = [keys, *(list(lesson.speeds) for lesson in self._lessons)]
        encoded = self._encoder.rows([key for group in groups for key in group])
        rows, *borrowed = np.split(encoded, np.cumsum([len(group) for group in groups[:-1]]))
        lessons = [
            (lesson.problem, each, _targets(lesson.speeds))
            for lesson, each in zip(self._lessons, borrowed, strict=True)
        ]
        units = self._compute_units or likeliest_compute_units(lessons)
        described, prior = features(self.problem, rows, units), np.zeros(len(keys))
        if lessons:
            known = np.vstack([features(problem, each, units) for problem, each, _ in lessons])
            targets = np.concatenate([targets for _, _, targets in lessons])
            prior = _predict(known, targets, described, chance).mean(axis=0)
        varying = described[:, np.ptp(described, axis=0) > 0]
        return _Pool(
            keys,
            {key: position for position, key in enumerate(keys)},
            np.ascontiguousarray(np.column_stack([varying, prior]), np.float32),
            list(zip(rows[:, 0].tolist(), rows[:, 1].tolist(), strict=True)),
        )

    def _from_grids(self, speeds: Speeds, chance: random.Random) -> list[str]:
        """A grid cannot be ranked whole: take a sample of it, and children of its leaders."""
        if not self.space.grids:
            return []
        keys = list(islice(self.space.shuffled(chance), _GRID_SAMPLE))
        leaders = filter(self.space.in_grid, sorted(speeds, key=lambda key: -speeds[key]))
        if parents := list(islice(leaders, _GRID_PARENTS)):
            for _ in range(_GRID_CHILDREN):
                mother, father = chance.choices(parents, k=2)
                keys.append(self.space.child(mother, father, chance))
        return keys


def _spread(ranked: list[int], tiles: Sequence[tuple[float, float]], batch: int) -> list[int]:
    chosen: list[int] = []
    uses: Counter[tuple[float, float]] = Counter()
    for position in ranked:
        uses[tiles[position]] += 1
        if uses[tiles[position]] <= _MOST_PER_TILE:
            chosen.append(position)
        if len(chosen) == batch:
            break
    return chosen
