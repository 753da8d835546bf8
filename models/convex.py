"""A user's own class of bandits, given by convex constraints on the means."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.bandit import BanditModel
from graveslai.models.base import Alternatives
from graveslai.models.checks import InputError
from graveslai.models.custom import NUMERICAL, MeansAlternatives
from graveslai.models.unstructured import Unstructured
from graveslai.solvers.arrays import Array, Mask
from graveslai.solvers.cvxpy_solver import solve_checked

MAX_ARMS = 500
_HEAVIEST = {"gaussian": 1e5, "bernoulli": 200.0, "poisson": 200.0}  # exponential cones are touchier


class Convex(Unstructured):
    """The means that satisfy ``constraints(means)``, a list of convex CVXPY constraints.

    The constraints may bring variables of their own. Closest alternatives come from Clarabel, whose points
    are checked and whose optimum is trusted. `family` is ``gaussian``, ``bernoulli`` or ``poisson``.

    If the two worse arms are known to be equal, pulls of either count for both:

    >>> from graveslai import glc
    >>> twins = Convex(lambda means: [means[1] == means[2]])
    >>> round(glc(twins, [1.0, 0.0, 0.0]).value, 4)
    2.0
    """

    def __init__(
        self,
        constraints: Callable[[Any], Sequence[Any]],
        family: str = "gaussian",
        sigma: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
    ) -> None:
        super().__init__(checks.choice("family", family, ["gaussian", "bernoulli", "poisson"]), sigma, bounds)
        if not callable(constraints):
            raise InputError(
                "constraints", f"expected a function of the means, got {checks.shown(constraints)}"
            )
        self._constraints = constraints
        self._projections: dict[int, tuple[Any, Any, Any]] = {}

    def alternatives(self, model: BanditModel) -> Alternatives:
        return MeansAlternatives(
            model,
            _Rivals(self, model),
            lambda _, means: self._breach(means) is None,
            _HEAVIEST[self.family.name],
        )

    def check_structure(self, means: Array) -> None:
        if len(means) > MAX_ARMS:
            raise InputError("means", f"expected at most {MAX_ARMS} arms, got {len(means):,}")
        if (breach := self._breach(means)) is not None:
            raise InputError("means", breach)

    def leverage(self, model: BanditModel) -> None:
        return None

    def projected(self, means: Array, precisions: Array) -> Array:
        import cvxpy as cp

        fitted = cp.Variable(len(means))
        distance = cp.sum_squares(cp.multiply(np.sqrt(precisions / precisions.max()), fitted - means))
        if not solve_checked(cp.Problem(cp.Minimize(distance), self.constraints_on(fitted))):
            raise InputError("constraints", "no means satisfy them all")
        return np.asarray(fitted.value)

    def constraints_on(self, means: Any) -> list[Any]:
        """The user's constraints on a CVXPY expression, then the range of the means."""
        import cvxpy as cp

        constraints = self._constraints(means)
        if not isinstance(constraints, list | tuple):
            raise InputError(
                "constraints()", f"expected a list of constraints, got {checks.shown(constraints)}"
            )
        for index, constraint in enumerate(constraints):
            if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
                raise InputError(
                    f"constraints()[{index}]", "expected a constraint that CVXPY knows to be convex"
                )
        least, most = max(self.bounds[0], self.family.low), min(self.bounds[1], self.family.high)
        return [*constraints, *[means >= least] * (least > -1e9), *[means <= most] * (most < 1e9)]

    def _breach(self, means: Array) -> str | None:
        """Why these means are outside the class, if they are."""
        import cvxpy as cp

        if len(means) not in self._projections:
            inside, given = cp.Variable(len(means)), cp.Parameter(len(means))
            problem = cp.Problem(cp.Minimize(cp.norm_inf(inside - given)), self.constraints_on(inside))
            self._projections[len(means)] = problem, inside, given
        problem, inside, given = self._projections[len(means)]
        given.value = means
        if not solve_checked(problem):
            raise InputError("constraints", "no means satisfy them all")
        if problem.value <= NUMERICAL * max(np.ptp(means), 1e-2 * np.abs(means).max(), 1e-3):
            return None
        culprit = np.argmax(
            [
                np.abs(np.hstack([np.ravel(v.value) for v in c.dual_variables])).sum()
                for c in problem.constraints
            ]
        )
        return f"lie outside the class by {problem.value:.3g}, mainly through constraint {culprit}"


class _Rivals:
    """The closest alternative for each rival arm, from one parametrised program for each set of fixed means."""

    def __init__(self, model_class: Convex, model: BanditModel) -> None:
        import cvxpy as cp

        self._model, arms = model, len(model.means)
        self._unit = float(model.gaps.max()) or 1.0
        self._shift = cp.Variable(arms)
        self._rival = cp.Parameter(arms)
        self._weights = cp.Parameter(arms, nonneg=True)
        self._means = model.means + self._unit * self._shift
        self._lead = cp.Variable()
        passing = (
            self._rival @ (self._shift - model.gaps / self._unit) >= self._shift[model.optimal] + self._lead
        )
        self._constraints = [*model_class.constraints_on(self._means), passing]
        self._programs: dict[bytes, Any] = {}
        # An arm that can at best tie makes no alternative.
        widest = cp.Problem(cp.Maximize(self._lead), [*self._constraints, self._lead <= 1])
        self._winners = [
            arm
            for arm in (~model.optimal).nonzero()[0].tolist()
            if self._solved(widest, arm) and widest.value > NUMERICAL
        ]

    def __call__(self, means: Array, weights: Array, optimal: Mask) -> list[Array]:
        fixed = weights == np.inf
        finite = np.where(fixed, 0.0, weights)
        if fixed.tobytes() not in self._programs:
            self._programs[fixed.tobytes()] = self._program(fixed)
        raising = self._model.family.kl(means, means.max()) * finite
        self._weights.value = finite / (raising[raising < np.inf].max() or finite.max() or 1.0)
        program = self._programs[fixed.tobytes()]
        return [self._means.value for arm in self._winners if self._solved(program, arm)]

    def _program(self, fixed: Mask) -> Any:
        import cvxpy as cp

        means, family = self._model.means, self._model.family
        if family.name == "gaussian":
            losses = cp.multiply((self._unit / family.sigma) ** 2 / 2, cp.square(self._shift))
        elif family.name == "poisson":
            losses = cp.kl_div(means, self._means)
        else:
            losses = cp.kl_div(means, self._means) + cp.kl_div(1 - means, 1 - self._means)
        held = [self._shift[fixed] == 0] if fixed.any() else []
        return cp.Problem(cp.Minimize(self._weights @ losses), [*self._constraints, *held, self._lead == 0])

    def _solved(self, program: Any, arm: int) -> bool:
        self._rival.value = np.eye(1, self._rival.size, arm)[0]
        return solve_checked(program)
