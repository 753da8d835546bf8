"""Running sums of an agent's outcomes."""

import math

import numpy as np

from graveslai.models import checks
from graveslai.models.data import Data
from graveslai.models.families import Family
from graveslai.solvers.arrays import Array, Indices


class Tally:
    """Running sums of what each cell has given."""

    _PRIOR_VISITS = 0.5
    _ANY_MEAN = 0.5  # one that every family has

    def __init__(self, family: Family, shape: tuple[int, ...], symbols: int) -> None:
        self._family, self._shape, cells = family, shape, math.prod(shape)
        self._counts, self._sums, self._symbols = np.zeros(cells), np.zeros(cells), np.zeros((cells, symbols))

    def add(self, cells: Indices, rewards: Array, symbols: Indices) -> None:
        np.add.at(self._counts, cells, 1.0)
        np.add.at(self._sums, cells, rewards)
        if self._symbols.size:
            np.add.at(self._symbols, (cells, symbols), 1.0)

    def emptied(self) -> "Tally":
        return Tally(self._family, self._shape, self._symbols.shape[1])

    @property
    def data(self) -> Data:
        return self._as_data(self._counts, self._means(0.0))

    @property
    def smoothed(self) -> Data:
        """With half a visit added to every cell, so that some model inside the class always fits."""
        return self._as_data(self._counts + self._PRIOR_VISITS, self._means(self._PRIOR_VISITS))

    @property
    def baseline(self) -> float:
        """The misfit of a fixed mean. Less this, misfits are negative log-likelihoods, which add up over data."""
        return float(self._counts @ self._family.kl(self._means(0.0), self._ANY_MEAN))

    def _means(self, prior: float) -> Array:
        counts = self._counts + prior
        means = np.where(
            counts > 0, (self._sums + prior * self._ANY_MEAN) / np.maximum(counts, 0.1), self._ANY_MEAN
        )
        return means if self._family.convex else np.maximum(means, 1 / checks.LARGEST)

    def _as_data(self, counts: Array, means: Array) -> Data:
        data = Data.__new__(Data)  # these sums need no checks
        vars(data).update(
            shape=self._shape,
            counts=counts.copy(),
            means=means,
            symbols=self._symbols.copy() if self._symbols.size else None,
        )
        return data
