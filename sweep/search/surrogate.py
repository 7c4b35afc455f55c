"""This module implements the strategy of `--search model`, which a Gaussian process leads."""

import random
from collections.abc import Sequence
from itertools import islice

import numpy as np

from sweep.core.problem import Problem
from sweep.search.features import USUAL_EFFECTS, Tiling, steps
from sweep.search.gaussian import Array, GaussianProcess, Points, Posterior
from sweep.search.space import Space
from sweep.search.strategy import Adaptive
from sweep.search.transfer import (
    PriorResult,
    Speeds,
    TransferHistory,
    condensed,
    distances,
    kernel_family,
)

# These bound the time of one ranking, whatever the size of the space or the length of the run.
_MOST_OWN_ROWS, _BORROWED_ROWS, _MOST_FITTED_ROWS = 256, 192, 128
_SHORTLIST, _SAMPLE = 256, 64
_GRID_SAMPLE, _GRID_CHILDREN, _GRID_PARENTS = 500, 1500, 16
_BATCHES_RANKED = 8
_FIRST_FITS = 5  # later rankings take one step each, from where the last one ended
# How many standard deviations count in a solution's favour, at a search's start and at its end.
_FIRST_OPTIMISM, _LAST_OPTIMISM = 3.0, 1.25
# A solution that has to be compiled must promise this much more, in the log of its speed.
_UNBUILT_HANDICAP = 0.1
_NEAR_DOUBLINGS = 4  # the correlation between problems falls by 1/e over this distance
_SLOWEST = 0.25  # of the best speed; anything slower, or failed, is just as uninteresting
# Recorded tables do not say how many compute units their device had, so each count is scored.
_COMPUTE_UNITS, _LIKELIEST_COUNTS = np.arange(16, 321, 2), 16
_FILL_DEVIATION = 0.3  # of the effect of the last wave's fill
_REINFER_GROWTH = 1.2


def _targets(speeds: Speeds) -> Array:
    values = np.fromiter(speeds.values(), float)
    targets: Array = np.log(np.maximum(values / (values.max() or 1), _SLOWEST))
    return targets


def _borrowed(priors: Sequence[PriorResult]) -> list[Speeds]:
    """Returns some trials of each prior result, and the most of the nearest."""
    shares, rows_left, parts = 1 / (3 + np.arange(len(priors))), _BORROWED_ROWS, []
    for place, prior in enumerate(priors):
        rows = int(rows_left * shares[place] / shares[place:].sum())
        parts.append(condensed(prior.speeds, max(rows, 2)))
        rows_left -= len(parts[-1])
    return parts


class _Pool:
    """A _Pool holds the solutions to choose among, then trials borrowed from similar problems."""

    def __init__(
        self,
        keys: list[str],
        space: Space,
        problem: Problem,
        priors: Sequence[PriorResult],
        transfer: TransferHistory,
    ) -> None:
        self.keys, self.position = keys, {key: place for place, key in enumerate(keys)}
        borrowed = _borrowed(priors)
        self.borrowed_targets = np.concatenate([[], *map(_targets, borrowed)])
        groups = [keys, *map(list, borrowed)]
        rows = transfer.encoder.rows([key for group in groups for key in group], space)
        self._problems = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        problems = [problem, *(prior.problem for prior in priors)]
        sizes = np.array([(each.m, each.n, each.k, each.batch) for each in problems], float)
        self._tiling = Tiling(sizes[self._problems], rows)
        self._steps, self.owners = steps(rows)
        self._compute_units = transfer.compute_units
        self._inferred_rows = 0
        self.points = self._with_fill(
            self._tiling.wave_fills(np.array([self._compute_units]))[:, 0]
            if self._compute_units
            else np.zeros(len(rows))
        )

    def _with_fill(self, fill: Array) -> Points:
        tiling = self._tiling
        return Points(self._problems, self._steps, tiling.geometry(fill), tiling.effects(fill))

    def places(self, keys: Sequence[str]) -> Array:
        """Returns the rows of these solutions, and then those of all borrowed trials."""
        borrowed = range(len(self.keys), len(self._problems))
        return np.array([*(self.position[key] for key in keys), *borrowed])

    def infer_compute_units(self, process: GaussianProcess, places: Array, targets: Array) -> None:
        """Sets the waves' fill by the counts of compute units that best explain the trials."""
        if self._compute_units or len(targets) < _REINFER_GROWTH * self._inferred_rows:
            return
        self._inferred_rows = len(targets)
        known = self._with_fill(np.zeros(len(self._problems))).at(places)
        fills = self._tiling.wave_fills(_COMPUTE_UNITS, places)
        # Each count's log likelihood, with the strength of its effect integrated out.
        weighted, prior = process.precision(known, targets) @ fills, _FILL_DEVIATION**-2
        certainty = (fills * weighted).sum(axis=0) + prior
        pull = (targets - known.effects @ USUAL_EFFECTS) @ weighted + USUAL_EFFECTS[0] * prior
        logs = (pull**2 / certainty - np.log(certainty)) / 2
        likeliest = np.argsort(-logs, kind="stable")[:_LIKELIEST_COUNTS]
        weights = np.exp(logs[likeliest] - logs.max())
        fill = self._tiling.wave_fills(_COMPUTE_UNITS[likeliest]) @ (weights / weights.sum())
        self.points = self._with_fill(fill)


class Surrogate(Adaptive):
    """Surrogate is the strategy that tries what a Gaussian process finds most promising.

    The process learns from this problem's trials, and from those of similar problems.
    """

    def __init__(
        self, problem: Problem, space: Space, seed: int, transfer: TransferHistory
    ) -> None:
        super().__init__(problem, space, seed, transfer)
        self._priors = transfer.nearest(problem)
        problems = [problem, *(prior.problem for prior in self._priors)]
        self._process = GaussianProcess(np.exp(-distances(problems) / _NEAR_DOUBLINGS))
        self._pool: _Pool | None = None

    def rng(self, step: object) -> random.Random:
        """Returns the same numbers for problems of one kind, so they try kernels already loaded."""
        return random.Random(f"{self._seed} {kernel_family(self.problem)} {step}")

    def rank(self, speeds: Speeds, batch: int, share_done: float) -> Sequence[str]:
        rng = self.rng(len(speeds))
        fits = 1 if self._pool else _FIRST_FITS
        if self.space.grids or not self._pool:
            keys = dict.fromkeys([*self.space.listed, *self._from_grids(speeds, rng), *speeds])
            self._pool = _Pool(list(keys), self.space, self.problem, self._priors, self._transfer)
            self._process.owners = self._pool.owners
        pool, generator = self._pool, np.random.default_rng(rng.getrandbits(32))
        tried = {key: speed for key, speed in speeds.items() if key in pool.position}
        # Shuffled, so that ties do not fall to whatever the library lists first.
        untried = generator.permutation(
            np.setdiff1d(np.arange(len(pool.keys)), pool.places(list(tried)))
        )
        if not len(untried):
            return []
        posterior = self._fitted(pool, condensed(tried, _MOST_OWN_ROWS), fits, generator)
        asked = pool.points.at(slice(len(pool.keys)))
        means = asked.effects @ USUAL_EFFECTS + posterior.means(asked)
        if self.space.shares_code:
            built, code_of = self._transfer.built, self.space.code_of
            means -= _UNBUILT_HANDICAP * np.array([code_of(key) not in built for key in pool.keys])
        # Deviations cost too much to work out for all.
        leaders = untried[np.argsort(-means[untried], kind="stable")[:_SHORTLIST]]
        short = np.array(list(dict.fromkeys([*leaders.tolist(), *untried[:_SAMPLE].tolist()])))
        optimism = _FIRST_OPTIMISM + (_LAST_OPTIMISM - _FIRST_OPTIMISM) * share_done
        order = posterior.by_promise(asked.at(short), means[short], optimism, batch)
        return [pool.keys[place] for place in short[order[: _BATCHES_RANKED * batch]].tolist()]

    def _fitted(
        self, pool: _Pool, own: Speeds, fits: int, generator: np.random.Generator
    ) -> Posterior:
        places = pool.places(list(own))
        targets = np.concatenate([_targets(own), pool.borrowed_targets])
        pool.infer_compute_units(self._process, places, targets)
        known = pool.points.at(places)
        residuals = targets - known.effects @ USUAL_EFFECTS
        for _ in range(fits):
            part = generator.permutation(len(targets))[:_MOST_FITTED_ROWS]
            self._process.fit(known.at(part), targets[part], residuals[part])
        return Posterior(self._process, known, targets, residuals)

    def _from_grids(self, speeds: Speeds, rng: random.Random) -> list[str]:
        """Returns a sample and the leaders' children, since a grid cannot be ranked whole."""
        if not self.space.grids:
            return []
        keys = list(islice(self.space.shuffled(rng), _GRID_SAMPLE))
        leaders = filter(self.space.in_grid, sorted(speeds, key=lambda key: -speeds[key]))
        if parents := list(islice(leaders, _GRID_PARENTS)):
            for _ in range(_GRID_CHILDREN):
                mother, father = rng.choices(parents, k=2)
                keys.append(self.space.child(mother, father, rng))
        return keys
