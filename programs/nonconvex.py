"""Cutting planes for a link whose local search can miss alternatives, with branching to find those."""

from graveslai.models.base import Model
from graveslai.models.gaussian_link import GaussianLinkAlternatives
from graveslai.programs.graves_lai import Certificate, covering_of, propose
from graveslai.solvers.arrays import Array
from graveslai.solvers.covering import Oracle, merged
from graveslai.solvers.result import Deadline

_MAX_ROUNDS = 6


@propose.register
def _with_what_branching_finds(
    alternatives: GaussianLinkAlternatives, model: Model, tolerance: float, deadline: Deadline
) -> tuple[Array, Certificate]:
    oracle: Oracle = alternatives.closest
    for _ in range(_MAX_ROUNDS):
        solution = covering_of(model).solve(oracle, tolerance / 2, deadline, curved=True)
        if deadline.passed or not len((missed := alternatives.branch(solution.point)[1]).rows):
            break
        oracle = merged(oracle, missed.joined(solution.cuts.take(solution.multipliers > 0)))
    return solution.point, Certificate(solution.cuts.witnesses, solution.multipliers)
