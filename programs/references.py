"""What the AEC is asked about: a reference, a divergence, and the models that the supremum runs over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.base import Cover, Model, ModelClass
from graveslai.models.checks import InputError
from graveslai.programs.covers import make_cover
from graveslai.solvers.arrays import Array

DIVERGENCES = ("kl", "hellinger")


@dataclass(frozen=True)
class Question:
    """The variant of the AEC.

    Attributes:
        divergence: ``kl``, or ``hellinger`` for the squared distance ``∫(√p − √q)²``.
        hull: whether weights make one mixed reference (eq. 12), and not a mean of divergences (eq. 21).
        least_gap: the supremum skips models whose least gap is smaller.
        same_optimum: it keeps to M^opt, the models that agree with the reference at its optimal decisions
            and have no others.
    """

    divergence: str = "kl"
    hull: bool = False
    least_gap: float = 0.0
    same_optimum: bool = False

    def __post_init__(self) -> None:
        vars(self)["divergence"] = checks.choice("divergence", self.divergence, DIVERGENCES)
        vars(self)["least_gap"] = checks.number("least_gap", self.least_gap, 0, np.inf, "[)")
        for name in ("hull", "same_optimum"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(name, f"expected true or false, got {checks.shown(getattr(self, name))}")

    def table(self, cover: Cover, reference: Model | Array) -> Array:
        """``d`` (models, cells). A model that the supremum skips is infinitely far away."""
        if isinstance(reference, Model):
            if self.hull:
                raise InputError("hull", "needs weights, to mix the models by")
            table = (
                cover.divergences_from(reference)
                if self.divergence == "kl"
                else cover.hellinger_from(reference)
            )
        elif self.hull:
            table = cover.mixture_divergences(reference, self.divergence)
        elif self.divergence == "kl":
            table = cover.expected_divergences(reference)
        else:
            used = reference.nonzero()[0].tolist()
            table = np.asarray(sum(reference[index] * cover.hellinger_from(cover[index]) for index in used))
        if self.least_gap or self.same_optimum:
            table[~self._kept(cover, reference)] = np.where(cover[0].cone.reachable, np.inf, 0.0)
        return table

    def _kept(self, cover: Cover, reference: Model | Array) -> Any:
        models = [cover[index] for index in range(len(cover))]
        kept = np.array([model.least_gap >= self.least_gap * (1 - 1e-9) for model in models])
        if self.same_optimum:
            if not isinstance(reference, Model):
                raise InputError("same_optimum", "needs one model as the reference, not weights")
            kept &= ~cover.divergences_from(reference)[:, reference.optimal].any(axis=1)
            kept &= [not model.optimal[~reference.optimal].any() for model in models]
        return kept


def checked_reference(
    model_class: ModelClass,
    cover: Cover,
    model: object,
    weights: ArrayLike | None,
    outside: Mapping[str, Any] | None,
) -> Model | Array:
    """The reference: weights on the cover if given, or else a model outside the class, or else one inside."""
    if weights is not None:
        return checked_weights(weights, len(cover))
    if outside is None:
        return model_class.adopt(model)
    with checks.inside("reference"):
        return cover.outsider(outside)


def default_cover(
    model_class: ModelClass, model: object, cover: Sequence[object] | None
) -> Sequence[object] | None:
    """The user's cover; or none for a finite class, and one around `model` for an infinite class."""
    if cover is not None or model_class.members() is not None:
        return cover
    if model is None:
        raise InputError("cover", "is missing, and so is a model to build one around")
    return make_cover(model_class, model)


def checked_cover(model_class: ModelClass, cover: Sequence[object] | None) -> Cover:
    """The listed models, or all of a finite class."""
    if cover is None:
        members = model_class.members()
        if members is None:
            raise InputError("cover", "is missing: an infinite class needs a list of models to range over")
        return members
    if not isinstance(cover, Sequence | np.ndarray) or isinstance(cover, str) or not len(cover):
        raise InputError("cover", f"expected a list of models, got {checks.shown(cover)}")
    models = []
    for index, model in enumerate(cover):
        with checks.inside(f"cover[{index}]"):
            models.append(model_class.adopt(model))
    return model_class.cover(models)


def checked_weights(weights: ArrayLike, size: int) -> Array:
    """A distribution over a cover of `size` models."""
    values = checks.array("weights", weights, "model")
    checks.length("weights", values, size, "model of the cover")
    return checks.distributions("weights", values)
