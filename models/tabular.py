"""Tabular MDPs, in which neither the rewards nor the transitions are known."""

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models import checks
from graveslai.models.base import Alternatives
from graveslai.models.checks import InputError
from graveslai.models.mdp import MdpModel
from graveslai.models.mdp_cover import CoveredMdpClass
from graveslai.models.tabular_alternatives import SinglePairAlternatives, TabularBounds
from graveslai.models.tabular_search import SearchedAlternatives


class TabularMdp(CoveredMdpClass):
    """The Gaussian reward and the transition of every (step, state, action) are separate unknowns.

    That holds for stationary input too: the class does not know that the steps are alike.

    Args:
        p_min: the least probability of any transition. With 0, glc is only bracketed.
        max_reward: the greatest mean reward of a step; no limit by default.
        min_reward: the least; 0 if there is a `max_reward`, and otherwise no limit.
        initial: the first state (0 by default), or a distribution over states.
        horizon: the number of steps, which stationary input needs.
        sigma: the noise of each step's reward (1 by default).
    """

    def __init__(
        self,
        p_min: float,
        max_reward: float | None = None,
        min_reward: float | None = None,
        initial: ArrayLike | None = None,
        horizon: int | None = None,
        sigma: float | None = None,
        family: str = "gaussian",
    ) -> None:
        self._set_up(checks.choice("family", family, ["gaussian"]), sigma, initial, horizon)
        most = (
            np.inf if max_reward is None else checks.number("max_reward", max_reward, -np.inf, np.inf, "(]")
        )
        least = (0.0 if most < np.inf else -np.inf) if min_reward is None else min_reward
        self.bounds = TabularBounds(
            checks.number("p_min", p_min, 0, 1), checks.number("min_reward", least, -np.inf, most, "[)"), most
        )
        if self.bounds.p_min == 0 and not np.isfinite(self.bounds[1:]).all():
            raise InputError(
                "max_reward", "must be given if p_min is 0, or a state never seen could be worth anything"
            )

    def model(self, transitions: ArrayLike, rewards: ArrayLike) -> MdpModel:
        """The model with these transitions and mean rewards, shaped as for `FiniteMdp` but for one model."""
        kernels, means = self.layered(transitions, rewards)
        self.family.check("rewards", means, self.bounds[1:])
        least = kernels.min(axis=-1, initial=1.0)
        expected = f"transitions of at least p_min = {self.bounds.p_min:g}"
        checks.require(
            "transitions", least, least >= self.bounds.p_min * (1 - checks.SUMS), expected, ["h", "s", "a"]
        )
        return MdpModel(
            self, {"transitions": kernels, "rewards": means}, kernels, means, self.start(means.shape[1])
        )

    def alternatives(self, model: MdpModel) -> Alternatives:
        # If optimal policies go everywhere, each confusing alternative needs to change only one pair.
        everywhere = model.on_course[1:].all()
        return (SinglePairAlternatives if everywhere else SearchedAlternatives)(model, self.bounds)
