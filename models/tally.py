"""Running sums of an agent's outcomes."""

import math

import numpy as np

from graveslai.models.data import Data
from graveslai.models.families import Family
from graveslai.solvers.arrays import Array, Indices


class Tally:
    """What each cell has given so far."""

    def __init__(self, family: Family, shape: tuple[int, ...], symbols: int) -> None:
        self._family, self._shape, cells = family, shape, math.prod(shape)
        self.counts, self._sums, self._symbols = np.zeros(cells), np.zeros(cells), np.zeros((cells, symbols))

    def add(self, cells: Indices, rewards: Array, symbols: Indices) -> None:
        np.add.at(self.counts, cells, 1.0)
        np.add.at(self._sums, cells, rewards)
        if self._symbols.size:
            np.add.at(self._symbols, (cells, symbols), 1.0)

    def emptied(self) -> "Tally":
        return Tally(self._family, self._shape, self._symbols.shape[1])

    @property
    def typical(self) -> float:
        """The mean of all rewards, moved inside the family's range."""
        visits = self.counts.sum()
        return float(self._family.smoothed(self._sums.sum(), visits, 0.5)) if visits else 0.5

    @property
    def data(self) -> Data:
        """The empirical means. A cell that was never visited has the typical one."""
        means = np.where(self.counts > 0, self._sums / np.maximum(self.counts, 1), self.typical)
        # An exponential reward can be 0, but no mean can.
        return self._as_data(means if self._family.convex else np.maximum(means, 1e-12 * self.typical))

    @property
    def smoothed(self) -> Data:
        """Data that some model inside the class always fits."""
        means = self._family.smoothed(self._sums, np.maximum(self.counts, 1), self.typical)
        return self._as_data(np.where(self.counts > 0, means, self.typical)).everywhere()

    def baseline(self, mean: float) -> float:
        """The misfit of one mean for all. Less this, misfits are negative log-likelihoods, which add up."""
        return float(self.counts @ self._family.kl(np.asarray(self.data.means), mean))

    def _as_data(self, means: Array) -> Data:
        symbols = self._symbols.copy() if self._symbols.size else None
        return Data.unchecked(counts=self.counts.copy(), means=means, symbols=symbols, shape=self._shape)
