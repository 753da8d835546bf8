"""The classical bandit: every arm's mean is a separate unknown."""

from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.bandit import BanditClass, BanditModel
from graveslai.models.base import Alternatives
from graveslai.models.data import Data
from graveslai.models.families import family_named
from graveslai.models.meeting import PooledAlternatives
from graveslai.solvers.arrays import Array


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
        self.bounds = checks.interval("bounds", bounds)

    def model(self, means: ArrayLike) -> BanditModel:
        """The model with these mean rewards."""
        values = checks.array("means", means, "decision")
        if self.size is not None:
            checks.length("means", values, self.size, "decision")
        self.family.check("means", values, self.bounds)
        self.check_structure(values)
        return BanditModel(self, {"means": values}, values)

    def alternatives(self, model: BanditModel) -> Alternatives:
        return PooledAlternatives(model, ~model.optimal)

    def fit(self, data: Data) -> BanditModel:
        means = data.rewards(self.family, self.size, every=True)
        fitted = self.projected(means, data.counts / self.family.sigma**2)
        return self.model(fitted.clip(means.min(), means.max()).clip(*self.bounds))

    def check_structure(self, means: Array) -> None:
        """Refuse means that lack a subclass's structure."""

    def projected(self, means: Array, precisions: Array) -> Array:
        """Means near these, in weighted least squares, that have a subclass's structure."""
        return means
