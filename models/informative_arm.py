"""Searching for an informative arm (Wagenmaker and Foster 2023, Example 1.1)."""

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.bandit import BanditModel
from graveslai.models.bandit_cover import SYMBOLS, BanditClass
from graveslai.models.base import Alternatives
from graveslai.models.chart import Chart, means_chart
from graveslai.models.checks import InputError
from graveslai.models.data import Data
from graveslai.models.families import Gaussian
from graveslai.models.meeting import PooledAlternatives
from graveslai.solvers.arrays import Array, Numbers, smallest
from graveslai.solvers.covering import Cuts

MAX_REVEALING = 10_000


class InformativeArm(BanditClass):
    """Gaussian bandit arms with means in [0, 1], followed by `revealing` arms that pay nothing.

    A revealing arm shows the number of a bandit arm, uniformly at random. One of them is informative: with
    probability `beta` it shows the best arm instead. Bandit arms show nothing.
    """

    def __init__(self, revealing: int, beta: float) -> None:
        self.revealing = checks.whole("revealing", revealing, 1, MAX_REVEALING)
        self.beta = checks.number("beta", beta, 0, 1, "()")
        self.family = Gaussian()

    def model(self, means: ArrayLike, informative: int | None) -> "InformativeModel":
        """With no `informative` arm the model lies outside the class, and serves only as an AEC's reference."""
        values = self.family.check("means", checks.array("means", means, "bandit arm"), (0.0, 1.0))
        if len(values) < 2:
            raise InputError("means", "expected at least 2 bandit arms, got 1")
        arms = len(values)
        observations = np.zeros((arms + self.revealing, arms + 1))
        observations[:arms, arms], observations[arms:, :arms] = 1.0, 1 / arms
        if informative is not None:
            informative = checks.whole("informative", informative, 0, self.revealing - 1)
            if len(best := self.family.same(values.max(), values).nonzero()[0]) > 1:
                raise InputError(
                    "means", f"arms {best[0]} and {best[1]} tie, but this class has one best arm"
                )
            observations[arms + informative, :arms] = self.law(arms, best[0])
        fields = {"means": values, "informative": informative}
        return InformativeModel(
            self, fields, np.concatenate([values, np.zeros(self.revealing)]), observations
        )

    def law(self, arms: int, best: int) -> Array:
        """What the informative arm shows."""
        return np.where(np.arange(arms) == best, self.beta, 0.0) + (1 - self.beta) / arms

    def alternatives(self, model: BanditModel) -> Alternatives:
        if model.fields["informative"] is None:
            raise InputError("model.informative", "is null, so the model is outside the class and has no glc")
        return _RelocatingAlternatives(model, self)

    def symbols(self, shape: tuple[int, ...]) -> int:
        return shape[0] - self.revealing + 1

    def chart(self, model: BanditModel) -> Chart:
        informative = model.fields["informative"] or 0

        def variants(centre: BanditModel) -> list[BanditModel]:
            """Every informative arm, and every best arm by a swap."""
            means = centre.fields["means"]
            swaps = np.tile(means, (len(means), 1))
            swaps[:, means.argmax()] = means
            np.fill_diagonal(swaps, means.max())
            order = np.argsort(-means, kind="stable")
            return [self.model(swaps[best], place) for best in order for place in range(self.revealing)]

        def build(means: Array) -> BanditModel:
            """The nearest model with the same best and informative arms, since the rest are variants."""
            best, top = model.fields["means"].argmax(), max(means.max(), 0.1)
            if means[best] < top or np.isclose(means, top, 0, 1e-9).sum() > 1:
                means = np.where(np.arange(len(means)) == best, top, np.minimum(means, 0.9 * top))
            return self.model(means, informative)

        return means_chart(self.family, model.fields["means"], (0.0, 1.0), build)._replace(variants=variants)

    def least_misfit(self, data: Data, decision: int) -> float:
        arms = len(data.counts) - self.revealing
        symbols, law = data.symbol_counts(arms + 1)[arms:, :arms], np.log(self.law(arms, 0) * arms)
        support = (symbols * (law[0] - law[1]) + symbols.sum(axis=1, keepdims=True) * law[1]).max(axis=0)
        misfits = symbols.sum() * np.log(arms) - support
        if decision < arms and data.means is not None:
            counts, lead = data.counts[:arms], np.maximum(data.means[decision] - data.means[:arms], 0.0)
            misfits += counts * counts[decision] / np.maximum(counts + counts[decision], 1) * lead**2 / 2
            misfits[decision] = np.inf
        return float(misfits.min())

    def fit(self, data: Data) -> BanditModel:
        """For each best arm, pool it with the arms above it and pick the likeliest informative arm."""
        arms = len(data.counts) - self.revealing
        if arms < 2:
            raise InputError(
                "counts", f"expected the {self.revealing} revealing arms after at least 2 bandit arms"
            )
        counts = data.counts[:arms]
        checks.require("counts", counts, counts > 0, "a pull to estimate this decision's mean from")
        means = data.rewards(self.family)[:arms]
        symbols = data.symbol_counts(arms + 1)[arms:, :arms]
        candidates = []
        for best in range(arms):
            order = np.argsort(-np.where(np.arange(arms) == best, np.inf, means))
            level = np.clip((np.cumsum((counts * means)[order]) / np.cumsum(counts[order])).max(), 1e-6, 1)
            fitted = np.where(np.arange(arms) == best, level, means.clip(0, level - 1e-6))  # no ties
            support = symbols @ np.log(self.law(arms, best) * arms)
            candidates.append(
                (counts @ (fitted - means) ** 2 / 2 - support.max(), best, fitted, support.argmax())
            )
        _, _, fitted, informative = min(candidates)
        return self.model(fitted, int(informative))


class InformativeModel(BanditModel):
    """A model whose revealing arms pay exactly 0."""

    def draw(self, decision: int, rng: np.random.Generator) -> tuple[float, int | None]:
        reward, symbol = super().draw(decision, rng)
        return (reward, None) if decision < len(self.fields["means"]) else (0.0, symbol)


class _RelocatingAlternatives(Alternatives):
    """The witness is ``[rival, drop, informative]``: a meeting of two bandit arms, and any informative arm."""

    def __init__(self, model: BanditModel, model_class: InformativeArm) -> None:
        self._arms = arms = len(model.fields["means"])
        self._meeting = PooledAlternatives(model, ~model.optimal & (np.arange(len(model.means)) < arms))
        self._informative, self._revealing = model.fields["informative"], model_class.revealing
        true, false, uniform = model_class.law(arms, 0), model_class.law(arms, 1), np.full(arms, 1 / arms)
        divergences = SYMBOLS.kl(np.array([true, true, uniform]), np.array([false, uniform, false]))
        self._stays, self._leaves, self._arrives = divergences.sum(axis=1).tolist()

    def closest(self, weights: Array, count: int) -> Cuts:
        drops, meeting = self._meeting.meetings(weights)
        showing = self._showing(weights)
        rivals, places = smallest(meeting, count), smallest(showing, count)
        pairs = smallest(np.add.outer(meeting[rivals], showing[places]).ravel(), count)
        rivals, places = rivals[pairs // max(1, len(places))], places[pairs % max(1, len(places))]
        witnesses = np.column_stack([rivals, drops[rivals], places])
        return Cuts(self.divergences(witnesses), witnesses)

    def information(self, weights: Array) -> float:
        return float(self._meeting.meetings(weights)[1].min() + self._showing(weights).min())

    def _showing(self, weights: Array) -> Array:
        """``weights·KL`` on the revealing arms, for each as the alternative's informative one."""
        revealing = weights[self._arms :]
        showing: Array = revealing[self._informative] * self._leaves + revealing * self._arrives
        showing[self._informative] = revealing[self._informative] * self._stays
        return showing

    def divergences(self, witnesses: Numbers) -> Array:
        checks.length("alternatives[0]", witnesses.T, 3, "of: rival, drop, informative")
        places = checks.indices("alternatives", witnesses[:, 2], self._revealing)
        rows = self._meeting.divergences(witnesses[:, :2])
        rows[np.arange(len(rows)), self._arms + places] = self._arrives
        rows[:, self._arms + self._informative] = np.where(
            places == self._informative, self._stays, self._leaves
        )
        return rows

    def describe(self, witness: Numbers) -> str:
        return f"{self._meeting.describe(witness)}, and decision {self._arms + witness[2]:.0f} is the informative one"
