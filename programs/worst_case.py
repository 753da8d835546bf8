"""The AEC in the worst case over references, and the burn-in that it forces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from graveslai.models import checks
from graveslai.models.base import ModelClass
from graveslai.programs.graves_lai import checked_effort, glc
from graveslai.programs.pool import is_whole, playable
from graveslai.programs.references import checked_cover, default_cover
from graveslai.programs.regions import Regions, checked_accuracy
from graveslai.programs.sharing import Sharing
from graveslai.solvers.arrays import Array, Indices, activity, smallest
from graveslai.solvers.branching import Game, Search
from graveslai.solvers.covering import Covering, CoveringSolution, Cuts
from graveslai.solvers.result import TOLERANCE, Bracket, Status

MAX_MODELS = 1_000
_TRIED_MEMBERS = 100
_ASCENT_STEPS = 20


@dataclass(frozen=True, eq=False)
class WorstCaseResult(Bracket):
    """A bracket on the largest AEC of any reference, under the KL divergence.

    Attributes:
        weights: (models,) the ξ whose AEC is `lower`. `aec` with these weights gives its certificate.
        omega: an exploration distribution that attains `upper` for every reference.
        on_cover: whether the models are a cover, and not the whole class.
    """

    weights: Array
    omega: Array
    on_cover: bool


def worst_case_aec(
    model_class: ModelClass,
    model: object = None,
    *,
    epsilon: float,
    n_max: float | None = None,
    cover: Sequence[object] | None = None,
    time_limit: float | None = None,
) -> WorstCaseResult:
    """``aec_ε(M)`` of eq. 12. The lower end is the best of members, of mixtures of two, and of local ascent.

    `model` only centres the default cover of an infinite class.

    >>> from graveslai import Finite
    >>> result = worst_case_aec(Finite([[2, 0], [0, 2]]), epsilon=0.1)
    >>> round(result.lower, 6), round(result.upper, 6)
    (1.0, 2.0)
    """
    _, deadline = checked_effort(TOLERANCE, time_limit)
    cover = default_cover(model_class, model, cover)
    model_class, models = playable(model_class, checked_cover(model_class, cover))
    checks.whole("the number of models", len(models), 1, MAX_MODELS)
    sharing = Sharing(Regions(model_class, models, *checked_accuracy(epsilon, n_max)))
    bound = PairBound(sharing.regions).solve(np.arange(len(models)))

    def lower_at(weights: Array) -> float:
        game = Game(models.expected_divergences(weights), sharing.regions.cone)
        return Search(game, sharing, TOLERANCE, deadline).run().lower if is_whole(model_class) else 0.0

    # The pairs that hold the bound down are the natural places to look.
    members, pairs = np.eye(len(models)), bound.cuts.witnesses[bound.multipliers > 0].astype(np.intp)
    order = [*dict.fromkeys([*pairs.ravel().tolist(), *range(len(models))])][:_TRIED_MEMBERS]
    lower, best = -1.0, members[0]
    for weights in [*members[order], *members[pairs].mean(axis=1)]:
        if (lower < 0 or not deadline.passed) and (value := lower_at(weights)) > lower:
            lower, best = value, weights
    for step in range(_ASCENT_STEPS if lower < np.inf else 0):
        near = smallest(models.expected_divergences(best).sum(axis=1), 5)
        weights = (
            best + (members[near[step % len(near)]] - best) / 2 ** (1 + step // 5) if len(near) else best
        )
        if not deadline.passed and (value := lower_at(weights)) > lower:
            lower, best = value, weights
    total = sharing.regions.cone.mass @ bound.point
    omega = (bound.point / total if total else bound.point).reshape(models[0].shape)
    status = Status.of(lower, bound.upper, TOLERANCE, deadline.passed)
    return WorstCaseResult(min(lower, bound.upper), bound.upper, status, best, omega, cover is not None)


class PairBound:
    """An upper bound on the AEC of some of a cover's models that holds for every reference and every ξ.

    Play the own allocation of the model nearest to the reference under ω. Any model that it does not serve is
    then at least their Bhattacharyya distance from the reference, since ``KL(Q‖P) + KL(Q‖P′) ≥ 2B(P, P′)``.
    """

    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._distances = cache(lambda index: regions.cover.bhattacharyya_from(regions.cover[index]))

    def solve(self, models: Indices) -> CoveringSolution:
        """The game over the pairs of these models, which are its witnesses. Only near pairs are examined."""
        regions, count = self._regions, len(models)
        table = np.array([self._distances(index)[models] for index in models.tolist()]).reshape(
            -1, regions.cone.size
        )
        pairs = np.column_stack([models.repeat(count), np.tile(models, count)])
        served = np.zeros(count**2, bool)

        def unserved(point: Array, wanted: int) -> Cuts:
            chosen: list[int] = []
            levels = np.where(served, np.inf, activity(table, point))
            for pair in smallest(levels, len(levels)).tolist():
                served[pair] = regions.serves(*pairs[pair].tolist())
                chosen += [pair] * (not served[pair])
                if len(chosen) >= min(wanted, 8):
                    break
            return Cuts(table[chosen], pairs[chosen])

        cone = regions.cone
        return Covering(cone.mass, cone, np.zeros(cone.size, bool)).solve(unserved, TOLERANCE)


def burn_in(
    model_class: ModelClass,
    model: object = None,
    *,
    epsilon: float,
    n_max: float,
    cover: Sequence[object] | None = None,
    time_limit: float | None = None,
) -> tuple[float, float]:
    """Theorem 3.1, as ``(T, probability)``.

    After T rounds or fewer, any algorithm misses Λ(M; ε, n_max) with at least that probability, for some
    model M of the cover. Models with a glc of 0 are left out, as Remark 3.1 advises.
    """
    epsilon = checks.number("epsilon", epsilon, 0, 0.5, "()")
    n_max = checks.number("n_max", n_max, 0, np.inf, "()")
    cover = default_cover(model_class, model, cover)
    models = checked_cover(model_class, cover)
    bounds = [(glc(model_class, models[index]).lower, models[index]) for index in range(len(models))]
    if not (costly := [each for lower, each in bounds if lower > 0]):
        raise checks.InputError("cover", "has no model with a positive glc, so the theorem gives no burn-in")
    delta = epsilon / 2 * min(1.0, *(lower / n_max for lower, _ in bounds if lower > 0))
    worst = worst_case_aec(model_class, epsilon=2 * epsilon, cover=costly, time_limit=time_limit)
    return delta / 8 * worst.lower, delta / 6
