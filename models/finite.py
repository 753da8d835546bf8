"""A class given as a list of models."""

from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.bandit import BanditClass, BanditCover, BanditModel
from graveslai.models.base import Alternatives
from graveslai.models.checks import InputError
from graveslai.models.data import Data
from graveslai.models.families import family_named
from graveslai.solvers.arrays import Array, Indices, Numbers, activity
from graveslai.solvers.covering import Cuts, Oracle, listed


class Finite(BanditClass):
    """Finitely many bandit models, with or without side observations.

    Args:
        means: (models, decisions) mean rewards.
        family: ``gaussian``, ``bernoulli``, ``poisson`` or ``exponential``.
        sigma: the noise of Gaussian rewards (1 by default), or one for each decision.
        observations: (models, decisions, symbols) probabilities of a symbol that is seen with the reward.

    >>> Finite([[0.6, 0.5], [0.6, 0.7]]).model(1)
    BanditModel(gaussian, means=[0.6 0.7])
    """

    def __init__(
        self,
        means: ArrayLike,
        family: str = "gaussian",
        sigma: ArrayLike | None = None,
        observations: ArrayLike | None = None,
    ) -> None:
        self.family = family_named(family, sigma)
        self.means = self.family.check("means", checks.array("means", means, "model", "decision", order="F"))
        self.size, self.observations = self.means.shape[1], None
        if observations is not None:
            given = checks.array("observations", observations, "model", "decision", "symbol")
            if given.shape[:2] != self.means.shape:
                cause = f"expected {self.means.shape} models and decisions as in means, got {given.shape[:2]}"
                raise InputError("observations", cause)
            self.observations = checks.distributions("observations", given)
        self._members = BanditCover(self.family, self.means, self.observations, self.model)

    def model(self, index: int) -> BanditModel:
        """The model in row `index`."""
        index = checks.whole("index", index, 0, len(self.means) - 1)
        observations = None if self.observations is None else self.observations[index]
        return BanditModel(self, {"index": index}, self.means[index], observations)

    def members(self) -> BanditCover:
        return self._members

    def fit(self, data: Data) -> BanditModel:
        misfit = activity(self.family.kl(data.rewards(self.family, self.size), self.means), data.counts)
        if self.observations is not None:
            with np.errstate(divide="ignore"):
                surprises = -np.log(self.observations).reshape(len(misfit), -1)
            misfit += activity(surprises, data.symbol_counts(self.observations.shape[2]).ravel())
        if misfit.min() == np.inf:
            raise InputError("means", "no model of the class can have produced these data")
        return self.model(int(misfit.argmin()))

    def alternatives(self, model: BanditModel) -> Alternatives:
        return _ListedAlternatives(self._members, model)


class _ListedAlternatives(Alternatives):
    """The witness is ``[index]``."""

    def __init__(self, members: BanditCover, model: BanditModel) -> None:
        self._members, self._model = members, model
        self._is_alternative = reduce(
            np.logical_and, map(members.rivals, model.optimal.nonzero()[0].tolist())
        )

    def closest(self, weights: Array, count: int) -> Cuts:
        optimal = self._model.optimal
        if (weights[optimal] == np.inf).all():
            return self._confusing(np.where(optimal, 0.0, weights), count)
        return self._all(weights, count)

    def divergences(self, witnesses: Numbers) -> Array:
        checks.length("alternatives[0]", witnesses.T, 1, "of: index")
        chosen = checks.indices("alternatives", witnesses[:, 0], len(self._members))
        checks.require("alternatives", chosen, self._is_alternative[chosen], "a model with another optimum")
        return self._members.divergences_from(self._model, chosen)

    def describe(self, witness: Numbers) -> str:
        index = int(witness[0])
        return f"model {index}, whose best decision is {self._members.means[index].argmax()}"

    @cached_property
    def _all(self) -> Oracle:
        return self._oracle(self._is_alternative.nonzero()[0])

    @cached_property
    def _confusing(self) -> Oracle:
        among = self._is_alternative.nonzero()[0]
        return self._oracle(self._members.agreeing(self._model, self._model.optimal, among))

    def _oracle(self, among: Indices) -> Oracle:
        return listed(Cuts(self._members.divergences_from(self._model, among), among[:, None]))
