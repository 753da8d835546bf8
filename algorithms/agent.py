"""What every algorithm offers."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graveslai.models import checks
from graveslai.models.base import Model
from graveslai.models.checks import InputError
from graveslai.solvers.arrays import Array
from graveslai.solvers.cone import Cone

Seed = int | np.random.SeedSequence | None


class Agent(ABC):
    """A learner that is asked for a decision, and told what came of it.

    Attributes:
        round: the number of the coming round, from 1. It is an exact integer at any size.
        shape: that of the models which it can play.
        departures: why the algorithm's theorem does not cover these settings; empty if it does.
    """

    round: int
    shape: tuple[int, ...]
    departures: tuple[str, ...] = ()

    @abstractmethod
    def ask(self) -> Any:
        """The decision to play now: an arm's number, or a policy as a tuple of actions for each step."""

    @abstractmethod
    def tell(self, decision: Any, reward: float, observation: Any = None) -> None:
        """End the round with its outcome. Bad input raises `InputError` and changes nothing."""

    def check_shape(self, model: Model) -> None:
        if model.shape != self.shape:
            raise InputError("model", f"has shape {model.shape}, but the agent plays {self.shape}")

    @property
    @abstractmethod
    def exploiting(self) -> bool:
        """Whether the coming round's decision is settled, and its outcome will be ignored."""

    @abstractmethod
    def skip_to(self, last: int) -> tuple[Any, int]:
        """Pass the coming exploit rounds, up to round `last`. Returns their decision and their number."""


class Lottery:
    """A distribution over decisions that is quick to draw from many times."""

    def __init__(self, allocation: Array, cone: Cone) -> None:
        self.probabilities, self._cone = allocation, cone

    def draw(self, rng: np.random.Generator) -> Any:
        decisions, cumulative = self._menu
        return decisions[bisect_right(cumulative, rng.random() * cumulative[-1])]

    @cached_property
    def _menu(self) -> tuple[Sequence[Any], list[float]]:
        menu = self._cone.menu(self.probabilities)
        return menu.decisions, menu.weights.cumsum().tolist()


def generator(seed: Seed) -> np.random.Generator:
    """The random generator of a user's seed."""
    if seed is None or isinstance(seed, np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(checks.whole("seed", seed, 0, 2**128))
