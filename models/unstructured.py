"""The classical bandit: every arm's mean is a separate unknown."""

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.bandit import BanditClass, BanditModel
from graveslai.models.base import Alternatives
from graveslai.models.checks import InputError
from graveslai.models.families import Family, family_named
from graveslai.solvers.arrays import TRACE, Array, Indices, Mask, Numbers, smallest
from graveslai.solvers.covering import Cuts


class Unstructured(BanditClass):
    """All bandits with rewards of one family, whatever the number of arms.

    Args:
        family: ``gaussian``, ``bernoulli``, ``poisson`` or ``exponential``.
        sigma: the noise of Gaussian rewards (1 by default), or one for each arm.
        bounds: ``[least, greatest]`` mean that any arm can have.
    """

    def __init__(
        self, family: str = "gaussian", sigma: ArrayLike | None = None, bounds: ArrayLike | None = None
    ) -> None:
        self.family = family_named(family, sigma)
        self.bounds = checked_bounds(bounds)

    def model(self, means: ArrayLike) -> BanditModel:
        """The model with these mean rewards."""
        values = self.family.check("means", checks.array("means", means, "decision"))
        check_within("means", values, self.bounds, self.family)
        return BanditModel(self, {"means": values}, values)

    def alternatives(self, model: BanditModel) -> "PooledAlternatives":
        return PooledAlternatives(model, ~model.optimal)


class PooledAlternatives(Alternatives):
    """One of the `rivals` rises and the optimal arms fall until they meet; nothing else moves.

    The witness is ``[rival, drop]``: they meet `drop` below the best mean.
    """

    def __init__(self, model: BanditModel, rivals: Mask) -> None:
        self.model, self.rivals = model, rivals

    def closest(self, weights: Array, count: int) -> Cuts:
        drops, distances = self._meetings(weights)
        chosen = smallest(distances, count)
        witnesses = np.column_stack([chosen, drops[chosen]])
        return Cuts(self.divergences(witnesses), witnesses)

    def divergences(self, witnesses: Numbers) -> Array:
        rivals, drops = self.checked(witnesses)
        model, raised = self.model, rivals[:, None] == np.arange(len(self.rivals))
        moved = model.family.kl(model.means, model.means + model.gaps, -drops[:, None])
        return np.where(raised | model.optimal, moved, 0.0)

    def mixture(self, witnesses: Numbers, shares: Array, cells: int) -> Array:
        rivals, drops = self.checked(witnesses)
        if drops.any():
            return super().mixture(witnesses, shares, cells)
        total = np.bincount(rivals, shares, cells)
        return np.where(total > 0, self.to_the_top(), 0.0) * total

    def describe(self, witness: Numbers) -> str:
        return f"decision {witness[0]:.0f} ties with the best at a mean of {self.model.best_mean - witness[1]:.6g}"

    def to_the_top(self) -> Array:
        """(arms,) the divergence of raising each arm to the best mean."""
        return self.model.family.divergence(self.model.means, self.model.best_mean)

    def checked(self, witnesses: Numbers) -> tuple[Indices, Array]:
        """The rivals and the drops that `witnesses` name."""
        checks.length("alternatives[0]", witnesses.T, 2, "of: rival, drop")
        rivals, drops = checks.indices("alternatives", witnesses[:, 0], len(self.rivals)), witnesses[:, 1]
        checks.require("alternatives", rivals, self.rivals[rivals], "a decision that can overtake the best")
        within = (drops >= 0) & (drops <= self.model.gaps[rivals])
        checks.require("alternatives", drops, within, "a drop between 0 and the rival's gap")
        return rivals, drops

    def _meetings(self, weights: Array) -> tuple[Array, Array]:
        """For each arm as the rival, the best drop and its ``weights·KL``: they meet at the pooled mean."""
        model, family = self.model, self.model.family
        precisions = weights / family.sigma**2
        held = precisions[model.optimal].sum()
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            if held == np.inf:
                drops, falling = np.zeros(len(weights)), 0.0
            else:
                # A best mean of 1 falls by a trace at least, or its rival's divergence would be infinite.
                pooled = np.where(precisions > 0, model.gaps / (1 + held / precisions), 0.0)
                drops = np.minimum(np.maximum(pooled, TRACE), model.gaps)
                falling = held * family.sigma**2 * family.kl(model.best_mean, model.best_mean, -drops)
            rising = np.where(weights > 0, weights * family.kl(model.means, model.best_mean, -drops), 0.0)
        rising[drops == model.gaps] = 0.0
        return drops, np.where(self.rivals, rising + falling, np.inf)


def checked_bounds(bounds: ArrayLike | None) -> tuple[float, float]:
    """The least and the greatest mean that a class allows."""
    if bounds is None:
        return -np.inf, np.inf
    ends = checks.array("bounds", bounds, "end", infinite=True)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise InputError("bounds", f"expected [least, greatest] with least < greatest, got {ends.tolist()}")
    return float(ends[0]), float(ends[1])


def check_within(field: str, means: Array, bounds: tuple[float, float], family: Family) -> None:
    """Refuse means outside the `bounds` by more than rounding."""
    within = family.same(means, means.clip(*bounds))
    checks.require(field, means, within, f"a mean within the bounds [{bounds[0]:g}, {bounds[1]:g}]")
