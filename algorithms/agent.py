"""What every algorithm offers."""

from abc import ABC, abstractmethod
from bisect import bisect_right

import numpy as np

from graveslai.models import checks
from graveslai.solvers.arrays import Array

Seed = int | np.random.SeedSequence | None


class Agent(ABC):
    """A learner that is asked for a decision, and told what came of it.

    Attributes:
        round: the number of the coming round, from 1. It is an exact integer at any size.
        departures: why the algorithm's theorem does not cover these settings; empty if it does.
    """

    round: int
    departures: tuple[str, ...] = ()

    @abstractmethod
    def ask(self) -> int:
        """The decision to play now."""

    @abstractmethod
    def tell(self, decision: int, reward: float, observation: int | None = None) -> None:
        """End the round with its outcome. Bad input raises `InputError` and changes nothing."""

    @property
    @abstractmethod
    def exploiting(self) -> bool:
        """Whether the coming round's decision is settled, and its outcome will be ignored."""

    @abstractmethod
    def skip_to(self, last: int) -> tuple[int, int]:
        """Pass the coming exploit rounds, up to round `last`. Returns their decision and their number."""


class Lottery:
    """A distribution over decisions that is quick to draw from many times."""

    def __init__(self, probabilities: Array) -> None:
        self.probabilities = probabilities
        self._cumulative = probabilities.cumsum().tolist()

    def draw(self, rng: np.random.Generator) -> int:
        return bisect_right(self._cumulative, rng.random() * self._cumulative[-1])


def generator(seed: Seed) -> np.random.Generator:
    """The random generator of a user's seed."""
    if seed is None or isinstance(seed, np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(checks.whole("seed", seed, 0, 2**128))
