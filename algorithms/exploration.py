"""The exploration program of AE² (eq. 19), solved again only when the last answer may have gone stale."""

from typing import NamedTuple

import numpy as np

from graveslai.programs.aec import attained, distributions
from graveslai.programs.sharing import Share, Sharing
from graveslai.solvers.arrays import Array, Indices, traces
from graveslai.solvers.branching import Game, Node, Search, lower_bound
from graveslai.solvers.result import TOLERANCE


class Plan(NamedTuple):
    """A solution of the program, and the proof that it was the best one."""

    lambda_: Array
    omega: Array
    covered: Indices
    proof: list[Node]


class Explorer:
    """Keeps a `Plan` whose value is provably within `staleness` times the optimum for the current estimate.

    The proof of the last optimum bounds every later one, so checking it takes no solver.
    """

    def __init__(self, sharing: Sharing, staleness: float) -> None:
        self.solves = 0
        self._sharing, self._staleness = sharing, staleness
        self._cover, self._cone = sharing.regions.cover, sharing.regions.cone
        self._largest_divergence = self._cover.largest_divergence()
        self._plan: Plan | None = None
        self._checked_weights, self._safe_drift = np.zeros(len(self._cover)), 0.0

    def plan(self, weights: Array) -> Plan:
        """The plan for the estimate ξ = `weights`."""
        if (
            self._plan is not None
            and np.add.reduce(np.abs(weights - self._checked_weights)) <= self._safe_drift
        ):
            return self._plan
        game = Game(self._cover.expected_divergences(weights), self._cone)
        if self._plan is None or (margin := self._margin(self._plan, game)) < 0:
            self._plan = self._solve(game, int(weights.argmax()))
            margin = max(0.0, self._margin(self._plan, game))
        # Moving ξ by x in L1 moves every expected divergence by at most x/2 times the largest one.
        self._checked_weights = weights
        self._safe_drift = 2 * margin / (1 + self._staleness) / (self._largest_divergence or 1.0)
        return self._plan

    def _margin(self, plan: Plan, game: Game) -> float:
        """By how much `staleness` times the plan's least divergence exceeds what any plan could reach."""
        upper, lower = attained(game.table, plan.covered, plan.omega), lower_bound(game, plan.proof)
        if upper == 0:
            return 0.0
        return self._staleness / upper - 1 / lower if lower > 0 else -np.inf

    def _solve(self, game: Game, likeliest: int) -> Plan:
        sharing = self._sharing
        search = Search(game, sharing.empty, sharing.extend, TOLERANCE).run()
        self.solves += 1
        share = search.best
        # Among the optimal λ, prefer one that also serves the likeliest model.
        if likeliest not in share.models and isinstance(larger := sharing.extend(share, likeliest), Share):
            share = larger
        lambda_, omega = distributions(sharing, share, search.solution.point)
        needed = traces(lambda_) | traces(omega)
        if needed.any():  # a trace cannot be played, so these decisions get half of ω
            omega = (omega + needed / needed.sum()) / 2
        return Plan(lambda_, omega, np.array(share.models, np.intp), search.proof)
