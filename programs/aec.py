"""The Allocation-Estimation Coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.base import Cover, ModelClass
from graveslai.models.checks import InputError
from graveslai.programs.aec_milp import solve_milp
from graveslai.programs.graves_lai import GlcResult, checked_effort
from graveslai.programs.pool import is_whole, playable
from graveslai.programs.regions import Regions, checked_accuracy
from graveslai.programs.sharing import Share, Sharing
from graveslai.solvers.arrays import TRACE, Array, Indices, activity, divided
from graveslai.solvers.branching import Conflict, Game, Node, Search
from graveslai.solvers.result import TOLERANCE, Bracket, Status

METHODS = ("branching", "milp")


@dataclass(frozen=True, eq=False)
class AecCertificate:
    """The proof of a bracket on the AEC.

    Attributes:
        glc: the certified glc of each model whose region the proof uses.
        tree: a case split on which models are covered, with a bound or a conflict in each case.
    """

    glc: dict[int, GlcResult]
    tree: Sequence[Node]


@dataclass(frozen=True, eq=False)
class AecResult(Bracket):
    """A bracket on the AEC.

    Attributes:
        lambda_: (decisions,) the allocation, the most informative one that serves `covered`.
        omega: (decisions,) the exploration distribution, which tells the other models from the reference.
        covered: the models that are left to `lambda_`. It may be ε-optimal for others too.
        on_cover: whether the supremum ran over a cover, and not over the whole class.
        epsilon, n_max, tolerance: the settings that the bracket holds for.
        policies: the pool that `lambda_` and `omega` range over, where the models' dynamics differ. Unless it
            has every policy, `lower` is 0. Where the dynamics are shared, the two are occupancies.
    """

    lambda_: Array
    omega: Array
    covered: Indices
    certificate: AecCertificate
    on_cover: bool
    epsilon: float
    n_max: float
    tolerance: float
    policies: Sequence[Any] | None = None


def aec(
    model_class: ModelClass,
    model: object = None,
    *,
    epsilon: float,
    n_max: float | None = None,
    weights: ArrayLike | None = None,
    cover: Sequence[object] | None = None,
    method: str = "branching",
    solver: str = "highs",
    tolerance: float = TOLERANCE,
    time_limit: float | None = None,
) -> AecResult:
    """The Allocation-Estimation Coefficient: the cost of learning an ε-optimal allocation.

        aec = min over λ, ω  of  max over the M for which λ is not ε-optimal  of  1 / (ω·d[M])

    where ``d[M]`` is the divergence from the reference to ``M`` (Wagenmaker and Foster 2023, eqs. 13, 21).

    Args:
        model: the reference, unless `weights` is given.
        n_max: the greatest mass of an ε-optimal allocation; no limit by default.
        weights: (models,) a distribution over the cover. ``d`` is then the mean divergence under it.
        cover: the models that the maximum runs over; all of a finite class by default.
        method: ``branching``, or ``milp`` for the epigraph program in the Pyomo `solver`.
        time_limit: seconds after which the search stops with the bracket that it has reached.

    These models share no allocation, and differ by a divergence of 2 at either decision:

    >>> from graveslai import Finite
    >>> aec(Finite([[2, 0], [0, 2]]), 0, epsilon=0.1).value
    0.5
    """
    tolerance, deadline = checked_effort(tolerance, time_limit)
    method = checks.choice("method", method, METHODS)
    epsilon, limit = checked_accuracy(epsilon, n_max)
    model_class, models = playable(model_class, checked_cover(model_class, cover))
    table = reference_table(model_class, models, model, weights)
    sharing = Sharing(Regions(model_class, models, epsilon, limit))
    game = Game(table, sharing.regions.cone)

    search = Search(game, sharing, tolerance, deadline).run()
    share, point = search.best, search.solution.point
    if method == "milp":
        # The tree only proves the lower end, for which a MILP solver has no certificate.
        share, point = solve_milp(sharing, game, solver, deadline)
    lambda_, omega = distributions(sharing, share, point)
    covered = np.array(sorted(share.models), np.intp)
    upper = attained(table, covered, omega)
    lower = min(search.lower, upper) if is_whole(model_class) else 0.0
    used = {*share.models, *(row for node in search.proof if isinstance(node, Conflict) for row in node.rows)}
    certificate = AecCertificate({index: sharing.regions[index].glc for index in sorted(used)}, search.proof)
    status = Status.of(lower, upper, tolerance, deadline.passed)
    shape, pool = models[0].shape, getattr(model_class, "policies", None)
    return AecResult(
        lower,
        upper,
        status,
        lambda_.reshape(shape),
        omega.reshape(shape),
        covered,
        certificate,
        on_cover=cover is not None,
        epsilon=epsilon,
        n_max=limit,
        tolerance=tolerance,
        policies=pool,
    )


def reference_table(model_class: ModelClass, cover: Cover, model: object, weights: ArrayLike | None) -> Array:
    """``d`` (models, cells) for a user's reference."""
    if weights is None:
        return cover.divergences_from(model_class.adopt(model))
    return cover.expected_divergences(checked_weights(weights, len(cover)))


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


def distributions(sharing: Sharing, share: Share, point: Array) -> tuple[Array, Array]:
    """λ for the models of `share`, and ω from the game's `point`. One that is not needed copies the other."""
    cone = sharing.regions.cone
    lambda_ = sharing.most_informative(share)
    if point.any():
        point = (
            point if (point > TRACE).any() else cone.settled(np.sign(point))
        )  # traces alone share everything
        omega = divided(point, float(cone.mass @ point))
    else:
        assert lambda_ is not None  # no row is left, so some model is covered
        omega = lambda_
    return omega if lambda_ is None else lambda_, omega


def attained(table: Array, covered: Indices, omega: Array) -> float:
    """The largest ``1 / (ω·d[M])`` over the models that are not covered; 0 if there are none."""
    rates = activity(table, omega)
    rates[covered] = np.inf
    least = float(rates.min())
    return 1 / least if least > 1e-200 else np.inf
