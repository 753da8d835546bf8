"""The paper's other constants for one problem, gathered for the command line."""

from collections.abc import Callable
from typing import Any

from graveslai.models.checks import InputError
from graveslai.problem import Problem
from graveslai.programs import information_content as content
from graveslai.programs.graves_lai import checked_effort
from graveslai.programs.regions import checked_accuracy
from graveslai.programs.uniform_exploration import uniform_exploration
from graveslai.programs.worst_case import burn_in, worst_case_aec
from graveslai.solvers.result import TOLERANCE


def constants(
    problem: Problem,
    epsilon: float,
    n_max: float | None = None,
    regularity: float | None = None,
    time_limit: float = 30.0,
) -> dict[str, Any]:
    """Each constant's fields, or under ``unavailable`` why this problem does not have it."""
    checked_accuracy(epsilon, n_max)
    checked_effort(TOLERANCE, time_limit)
    where = problem.model_class, problem.model
    shared: dict[str, Any] = {"epsilon": epsilon, "cover": problem.cover, "time_limit": time_limit}

    def rounds() -> dict[str, float]:
        if n_max is None:
            raise InputError("n_max", "is missing")
        return dict(zip(("rounds", "probability"), burn_in(*where, n_max=n_max, **shared), strict=True))

    def attempt(compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except InputError as error:
            return {"unavailable": str(error)}

    return {
        "worst_case_aec": attempt(lambda: vars(worst_case_aec(*where, n_max=n_max, **shared))),
        "uniform_exploration": attempt(
            lambda: vars(uniform_exploration(*where, weights=problem.weights, **shared))
        ),
        "information_content": attempt(
            lambda: vars(content.information_content(*where, epsilon=epsilon, regularity=regularity))
        ),
        "n_max": attempt(
            lambda: {"value": content.n_max(problem.model_class, epsilon=epsilon, cover=problem.cover)}
        ),
        "burn_in": attempt(rounds),
    }
