"""The uniform exploration coefficient (Wagenmaker and Foster 2023, Definition 2.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.base import Cover, ModelClass
from graveslai.programs.aec import normalised
from graveslai.programs.graves_lai import checked_effort
from graveslai.programs.pool import is_whole, playable
from graveslai.programs.references import Question, checked_cover, checked_reference, default_cover
from graveslai.solvers.arrays import Array
from graveslai.solvers.branching import Conflict, Game, Search
from graveslai.solvers.result import NO_DEADLINE, TOLERANCE, Bracket, Deadline, Status


@dataclass(frozen=True, eq=False)
class UniformExplorationResult(Bracket):
    """A bracket on the coefficient, and the `design` over decisions that attains its upper end."""

    design: Array
    on_cover: bool


def uniform_exploration(
    model_class: ModelClass,
    model: object = None,
    *,
    epsilon: float,
    weights: ArrayLike | None = None,
    cover: Sequence[object] | None = None,
    time_limit: float | None = None,
) -> UniformExplorationResult:
    """The least C with a design p under which any two models with ``p·d ≤ 1/C`` are within ε at every decision.

    The reference and the cover are as for `aec`. Each of the two other models differs by 2 at one decision:

    >>> from graveslai import Finite
    >>> result = uniform_exploration(Finite([[0, 0], [2, 0], [0, 2]]), 0, epsilon=0.1)
    >>> result.value, result.design
    (1.0, array([0.5, 0.5]))
    """
    _, deadline = checked_effort(TOLERANCE, time_limit)
    cover = default_cover(model_class, model, cover)
    model_class, models = playable(model_class, checked_cover(model_class, cover))
    table = Question().table(models, checked_reference(model_class, models, model, weights, None))
    lower, upper, design = design_for(
        models, table, checks.number("epsilon", epsilon, 0, np.inf, "[)"), deadline
    )
    if not is_whole(model_class):  # on a pool, "at every decision" is not checked either
        raise checks.InputError(
            "cover", "its models differ in their dynamics, and have too many policies to compare"
        )
    status = Status.of(lower, upper, TOLERANCE, deadline.passed)
    return UniformExplorationResult(lower, upper, status, design.reshape(models[0].shape), cover is not None)


def design_for(
    cover: Cover, table: Array, scale: float, deadline: Deadline = NO_DEADLINE
) -> tuple[float, float, Array]:
    """The bracket and the design, for the divergences `table` from a reference."""
    cone = cover[0].cone
    search = Search(Game(table, cone), _Huddle(cover, scale), TOLERANCE, deadline).run()
    return search.lower, search.solution.upper, normalised(search.solution.point, cone)


class _Huddle:
    """Allows the sets whose models are pairwise within `scale` at every decision."""

    empty: tuple[int, ...] = ()

    def __init__(self, cover: Cover, scale: float) -> None:
        cone, rows = cover[0].cone, cache(lambda index: cover.divergences_from(cover[index]))
        self._is_far = cache(
            lambda one, other: cone.best_ratio(rows(one)[other], cone.mass) > scale * (1 + 1e-9)
        )

    def admit(self, allowed: tuple[int, ...], row: int) -> tuple[int, ...] | None:
        larger = self.extend(allowed, row)
        return None if isinstance(larger, Conflict) else larger

    def extend(self, allowed: tuple[int, ...], row: int) -> tuple[int, ...] | Conflict:
        for other in allowed:
            if self._is_far(other, row) or self._is_far(row, other):
                return Conflict(frozenset([other, row]))
        return (*allowed, row)
