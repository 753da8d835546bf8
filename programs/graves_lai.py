"""The Graves-Lai program, for any class that can name its closest alternatives."""

from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from graveslai.models import checks
from graveslai.models.base import Alternatives, Model, ModelClass
from graveslai.solvers.arrays import Array, Numbers, cost_of, divided
from graveslai.solvers.covering import Covering
from graveslai.solvers.result import NO_DEADLINE, TOLERANCE, Bracket, Deadline, Status


@dataclass(frozen=True, eq=False)
class Certificate:
    """The proof of a lower bound on glc: confusing alternatives, and how much of it each accounts for.

    Attributes:
        alternatives: (k, ...) witnesses, in the form that the class gives them.
        weights: (k,) positive multipliers. They sum to the bound, unless it is infinite.
    """

    alternatives: Numbers
    weights: Array


@dataclass(frozen=True, eq=False)
class GlcResult(Bracket):
    """A bracket on the Graves-Lai coefficient.

    Attributes:
        allocation: (decisions,) pulls per unit of log T, with regret `upper`. Optimal decisions have
            infinitely many. An entry of 1e-300 means that any positive number will do.
        certificate: the proof of `lower`.
        tolerance: the relative width within which `status` is optimal.
    """

    allocation: Array
    certificate: Certificate
    tolerance: float


def glc(
    model_class: ModelClass, model: object, *, tolerance: float = TOLERANCE, time_limit: float | None = None
) -> GlcResult:
    """The Graves-Lai coefficient: the least regret per log T of any consistent algorithm.

        glc = inf { Δ·η : η ≥ 0,  η·KL(M ‖ M') ≥ 1 for each M' that shares no optimal decision with M }

    (Wagenmaker and Foster 2023, eq. 3.) `model` is a model of the class, or the fields that name one.
    After `time_limit` seconds the search stops with the bracket that it has reached.

    A gap of 1 under unit Gaussian noise takes 2·log T pulls:

    >>> from graveslai import Unstructured
    >>> result = glc(Unstructured(), [1.0, 0.0])
    >>> result.value, result.allocation
    (2.0, array([inf,  2.]))
    """
    tolerance, deadline = checked_effort(tolerance, time_limit)
    adopted = model_class.adopt(model)
    return solve_glc(model_class.alternatives(adopted), adopted, tolerance, deadline)


def checked_effort(tolerance: float, time_limit: float | None) -> tuple[float, Deadline]:
    """A user's tolerance, and the deadline that their time limit sets from now."""
    seconds = None if time_limit is None else checks.number("time_limit", time_limit, 0, np.inf)
    return checks.number("tolerance", tolerance, 1e-10, 1, "[)"), Deadline(seconds)


def solve_glc(
    alternatives: Alternatives, model: Model, tolerance: float, deadline: Deadline = NO_DEADLINE
) -> GlcResult:
    """Take a proposed answer and state what it proves. Nothing that proposed it is trusted."""
    allocation, certificate = propose(alternatives, model, tolerance, deadline)
    allocation = model.cone.settled(allocation)
    information = alternatives.information(allocation)
    if information == 0:
        allocation = np.full_like(allocation, np.inf)
    elif information < np.inf:
        allocation = divided(allocation, information)
    upper = cost_of(allocation, model.gaps)

    used = certificate.weights > 0
    certificate = Certificate(certificate.alternatives[used], certificate.weights[used])
    lower = min(proved_lower(alternatives, model, certificate), upper)
    if 0 < lower < np.inf:
        certificate = Certificate(
            certificate.alternatives, certificate.weights * (lower / certificate.weights.sum())
        )
    status = Status.of(lower, upper, tolerance, deadline.passed)
    return GlcResult(lower, upper, status, allocation, certificate, tolerance)


@singledispatch
def propose(
    alternatives: Alternatives, model: Model, tolerance: float, deadline: Deadline
) -> tuple[Array, Certificate]:
    """An allocation and multipliers, by cutting planes. A faster formulation registers itself here."""
    solution = covering_of(model).solve(alternatives.closest, tolerance, deadline, curved=alternatives.curved)
    return solution.point, Certificate(solution.cuts.witnesses, solution.multipliers)


def covering_of(model: Model) -> Covering:
    """The Graves-Lai program without its rows, in the limit of infinitely many optimal pulls."""
    return Covering(model.gaps, model.cone, model.optimal)


def proved_lower(alternatives: Alternatives, model: Model, certificate: Certificate) -> float:
    """The lower bound that a certificate proves, by weak duality."""
    mixture = alternatives.mixture(certificate.alternatives, certificate.weights, len(model.gaps))
    return covering_of(model).bound(mixture, float(certificate.weights.sum()))
