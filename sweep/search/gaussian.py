"""This module implements the Gaussian process that predicts the log of a solution's speed."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from sweep.search.parameters import MOST_COLUMNS, Rows

Array = NDArray[Any]

# The covariance is a sum of three kernels. Each has a part that all problems share, one that near
# problems share, and one that is a problem's own. These are their deviations before any fit.
_DEVIATIONS = [
    [0.17, 0.17, 0.08],  # similar parameters and geometry
    [0.02, 0.07, 0.07],  # all but the same geometry
    [0.20, 0.10, 0.02],  # linear in the tiling's effects
]
# The noise has a constant part, and a part that grows with slowness, so that the fit is closest
# among the fast solutions.
_NOISE_DEVIATIONS = [0.01, 0.1]
_LEAST_NOISE = 1e-5  # keeps the covariance invertible in single precision
_GEOMETRY_COLUMNS = 6
_PARAMETER_WEIGHT, _SAME_GEOMETRY_WEIGHT = 0.7, 8.0  # on squared distances
_LEARNING_RATE = 0.5
_MOST_PICKED_IN_TURN = 64
_ROWS_AT_ONCE = 256  # so that a block of covariances stays in the processor's cache


def one_blas_thread() -> threadpool_limits:
    """Limits this process's BLAS until the result is exited. More threads only slow these fits."""
    import_module("scipy.linalg")  # brings a BLAS of its own
    return threadpool_limits(1, "blas")


class Points(NamedTuple):
    """Points are the inputs of a Gaussian process, with a row for each problem and solution."""

    problems: NDArray[np.intp]  # rows of the process's `nearness`
    steps: Rows
    geometry: Rows
    effects: Rows

    def at(self, places: Any) -> "Points":
        return Points(*(each[places] for each in self))


def _similarity(one: Rows, other: Rows) -> Rows:
    """Returns exp(-squared distance) for each pair of rows."""
    return _exp_of_product(_left_factor(one), _right_factor(other))


# The product of these two factors is 2xy - x² - y², so one multiplication gives the distances.
def _left_factor(rows: Rows) -> Rows:
    squares = np.einsum("ij,ij->i", rows, rows)
    return np.column_stack([rows, squares, np.ones_like(squares)])


def _right_factor(rows: Rows) -> Rows:
    squares = np.einsum("ij,ij->i", rows, rows)
    return np.vstack([2 * rows.T, -np.ones_like(squares), -squares])


def _exp_of_product(left: Rows, right: Rows) -> Rows:
    product: Rows = left @ right
    np.clip(product, -30, 0, out=product)  # subnormal numbers would slow all that follows
    np.exp(product, out=product)
    return product


class GaussianProcess:
    """A GaussianProcess gives the covariance between points. `fit` adapts it to the trials.

    `nearness` is the correlation between each pair of problems. Problem 0 is the one being
    searched.
    """

    def __init__(self, nearness: Array) -> None:
        sharing = [np.ones_like(nearness), nearness, np.eye(len(nearness))]
        self._sharing = np.array(sharing, np.float32)
        self.owners = np.zeros(0, np.intp)  # the parameter of each column of `Points.steps`
        # Logs of factors on the usual values. Each has a standard normal prior.
        self._log_variances, self._log_noises = np.zeros((3, 3)), np.zeros(2)
        self._log_weights = np.zeros(_GEOMETRY_COLUMNS + MOST_COLUMNS)

    @property
    def _variances(self) -> Array:
        return (np.square(_DEVIATIONS) * np.exp(self._log_variances)).astype(np.float32)

    @property
    def _weight_of_column(self) -> Array:
        return np.concatenate([np.arange(_GEOMETRY_COLUMNS), _GEOMETRY_COLUMNS + self.owners])

    def _weighted(self, points: Points) -> Rows:
        weights = np.exp(self._log_weights[self._weight_of_column])
        weights[_GEOMETRY_COLUMNS:] *= _PARAMETER_WEIGHT
        weighted: Rows = np.hstack([points.geometry, points.steps])
        weighted *= np.sqrt(weights, dtype=np.float32)
        return weighted

    def _kernels(self, one: Points, other: Points) -> list[Rows]:
        stretch = _SAME_GEOMETRY_WEIGHT**0.5
        return [
            _similarity(self._weighted(one), self._weighted(other)),
            _similarity(stretch * one.geometry, stretch * other.geometry),
            one.effects @ other.effects.T,
        ]

    def _scales(self) -> Array:
        """Returns each kernel's variance for each pair of problems."""
        return np.tensordot(self._variances, self._sharing, 1)

    def _terms(self, one: Points, other: Points, kernels: list[Rows]) -> list[Rows]:
        scales = self._scales().take(other.problems, axis=2)
        return [kernel * each[one.problems] for kernel, each in zip(kernels, scales, strict=True)]

    def covariance(self, one: Points, other: Points) -> Rows:
        return _total(one, other, self._terms(one, other, self._kernels(one, other)))

    def noises(self, targets: Array) -> Array:
        """Returns the two parts of each target's noise, as variances."""
        variances = np.square(_NOISE_DEVIATIONS) * np.exp(self._log_noises)
        parts: Array = variances[:, None] * [np.ones_like(targets), targets**2] + _LEAST_NOISE
        return parts

    def precision(self, known: Points, targets: Array) -> Array:
        """Returns the inverse of the covariance between measurements."""
        return self._inverse(self.covariance(known, known), targets)

    def _inverse(self, covariance: Rows, targets: Array) -> Array:
        from scipy.linalg import lapack  # slow to import, and `plan` does not need it

        noisy = covariance + np.diag(self.noises(targets).sum(axis=0))
        factor, failed = lapack.dpotrf(noisy, lower=True)
        if failed:  # rounding outweighed the noise
            return np.linalg.pinv(noisy, _LEAST_NOISE, hermitian=True)
        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse: Array = lower + np.tril(lower, -1).T
        return inverse

    def fit(self, known: Points, targets: Array, residuals: Array) -> None:
        """Takes one step of gradient ascent on the hyperparameters' posterior."""
        kernels = self._kernels(known, known)
        terms = self._terms(known, known, kernels)
        precision = self._inverse(_total(known, known, terms), targets)
        weights = precision @ residuals
        # The log likelihood's derivative by each element of the covariance.
        slopes = ((np.outer(weights, weights) - precision) / 2).astype(np.float32)

        members = np.eye(self._sharing.shape[1], dtype=np.float32)[known.problems]
        by_problems = [members.T @ (slopes * kernel) @ members for kernel in kernels]
        by_variance = np.einsum("kpq,spq->ks", by_problems, self._sharing) * self._variances
        by_noise = self.noises(targets) @ slopes.diagonal()
        slopes *= terms[0]
        columns = self._weighted(known)
        by_column = 2 * (((slopes @ columns) * columns).sum(axis=0) - slopes.sum(1) @ columns**2)
        by_weight = np.bincount(self._weight_of_column, by_column, len(self._log_weights))

        for logs, by_likelihood in (
            (self._log_variances, by_variance),
            (self._log_noises, by_noise),
            (self._log_weights, by_weight),
        ):
            gradient = by_likelihood - logs
            logs += _LEARNING_RATE * gradient / (1 + np.abs(gradient))

    def means(self, asked: Points, known: Points, weights: Array) -> Array:
        """Returns `covariance(asked, known) @ weights` for problem 0, but for a constant."""
        near, same, linear = (self._scales()[:, 0, known.problems] * weights).astype(np.float32)
        stretch = _SAME_GEOMETRY_WEIGHT**0.5
        means: Array = asked.effects @ (known.effects.T @ linear)
        for ours, theirs, scaled in (
            (self._weighted(asked), self._weighted(known), near),
            (stretch * asked.geometry, stretch * known.geometry, same),
        ):
            left, right = _left_factor(ours), _right_factor(theirs)
            for start in range(0, len(means), _ROWS_AT_ONCE):
                block = slice(start, start + _ROWS_AT_ONCE)
                means[block] += _exp_of_product(left[block], right) @ scaled
        return means


class Posterior:
    """A Posterior is what a Gaussian process predicts for problem 0, given the known points."""

    def __init__(
        self, process: GaussianProcess, known: Points, targets: Array, residuals: Array
    ) -> None:
        self._process, self._known = process, known
        self._precision = process.precision(known, targets)
        self._weights = self._precision @ residuals

    def means(self, asked: Points) -> Array:
        return self._process.means(asked, self._known, self._weights)

    def by_promise(self, asked: Points, means: Array, optimism: float, batch: int) -> Array:
        """Returns the places of `asked` by upper confidence bound, the highest first.

        Each of the first `batch` counts as measured once picked, so that near twins are put off.
        """
        prior = self._process.covariance(asked, asked)
        cross = self._process.covariance(asked, self._known).astype(float)
        explained = cross @ self._precision
        variances = np.maximum(prior.diagonal() - (explained * cross).sum(axis=1), 0)
        noise = self._process.noises(np.zeros(1)).sum()
        means, picked = means.astype(float), []
        factor = np.zeros((min(batch, len(means), _MOST_PICKED_IN_TURN), len(means)))
        for turn in range(len(factor)):  # a Cholesky factorisation, one pivot at a time
            pick = int((means + optimism * np.sqrt(variances)).argmax())
            picked.append(pick)
            means[pick] = -np.inf
            left = prior[pick] - explained @ cross[pick] - factor[:turn, pick] @ factor[:turn]
            factor[turn] = left / np.sqrt(variances[pick] + noise)
            variances = np.maximum(variances - factor[turn] ** 2, 0)
        rest = np.argsort(-(means + optimism * np.sqrt(variances)), kind="stable")
        return np.concatenate([picked, rest[: len(means) - len(picked)]]).astype(np.intp)


def _total(one: Points, other: Points, terms: list[Rows]) -> Rows:
    # Each problem's speeds have a unit of their own, which is an unknown constant in the logs.
    total: Rows = sum(terms) + (one.problems[:, None] == other.problems)
    return total
