"""The set that a covering program's variables range over."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graveslai.solvers.arrays import Array, Indices, Mask
from graveslai.solvers.linear_program import Rows


class Menu(NamedTuple):
    """Some extreme rays: what each is called, its entries as a sparse (k, size) matrix, and a weight for each."""

    decisions: Sequence[Any]
    visits: Any
    weights: Array
    complete: bool


class Cone:
    """All non-negative vectors of one size. Its extreme rays are the unit vectors.

    Programs reach the rays only through these methods, so a subclass may have too many to list, as the
    flows on a graph do.
    """

    is_listed = True
    """Whether the rays are the unit vectors."""

    def __init__(self, size: int) -> None:
        self.size = size

    @property
    def mass(self) -> Array:
        """The linear form that is 1 on every extreme ray."""
        return np.ones(self.size)

    def balance(self, free: Mask) -> list[Rows]:
        """The equations that the other entries obey when the `free` entries are infinite."""
        return []

    def settled(self, point: Array) -> Array:
        """A member of the cone that is nowhere below `point`; `point` itself if it is a member."""
        return point

    def best_ratio(self, values: Array, costs: Array) -> float:
        """The largest ``values·r / costs·r`` over the rays ``r``, with 0/0 taken as 0."""
        gains = values > 0
        with np.errstate(divide="ignore"):
            return float((values[gains] / costs[gains]).max(initial=0.0))

    def menu(self, point: Array, entries: Indices) -> Menu:
        """Rays that reach these `entries`, weighted so that they add up to `point` there."""
        from scipy.sparse import eye_array

        visits = eye_array(self.size, format="csr")[entries]
        return Menu(entries.tolist(), visits, point[entries], len(entries) == self.size)
