"""AE²: Allocation Estimation via Adaptive Exploration (Wagenmaker and Foster 2023, Algorithm 4)."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from graveslai.algorithms.agent import Agent, Seed, generator
from graveslai.algorithms.exploration import Explorer
from graveslai.algorithms.tempered_aggregation import TemperedAggregation
from graveslai.models import checks
from graveslai.models.base import ModelClass
from graveslai.models.checks import InputError
from graveslai.programs.pool import playable
from graveslai.programs.regions import Regions
from graveslai.programs.regularity import Regularity
from graveslai.programs.sharing import Sharing

MAX_MODELS = 20_000


class AE2(Agent):
    """Exploits while a likelihood-ratio test rules out every rival, and otherwise explores by the AEC.

    Its regret is at most ``(1 + ε)·glc·log T`` plus terms of lower order (Theorem 2.1).

    Args:
        model_class: a finite class that holds the truth.
        epsilon: the optimality tolerance, in (0, 1/2].
        seed: fixes every draw.
        q: the chance of playing λ rather than ω in an explore round; the theorem's by default.
        n_max: the greatest mass of an ε-optimal allocation; the theorem's by default.
        staleness: the factor by which a stored (λ, ω) may fall short of optimal before it is solved again.

    >>> from graveslai import Finite
    >>> agent = AE2(Finite([[0.9, 0.1], [0.1, 0.9]], "bernoulli"), seed=0)
    >>> for _ in range(50):
    ...     decision = agent.ask()
    ...     agent.tell(decision, reward=decision)
    >>> agent.exploiting, agent.ask()
    (True, 1)
    """

    def __init__(
        self,
        model_class: ModelClass,
        epsilon: float = 0.25,
        seed: Seed = None,
        *,
        q: float | None = None,
        n_max: float | None = None,
        staleness: float = 2.0,
    ) -> None:
        self.epsilon = checks.number("epsilon", epsilon, 0, 0.5, "(]")
        staleness = checks.number("staleness", staleness, 1, np.inf, "[)")
        self._rng = generator(seed)
        if q is not None:
            q = checks.number("q", q, 0, 1)
        if n_max is not None:
            n_max = checks.number("n_max", n_max, 0, np.inf, "(]")
        regions, regularity = _prepared(model_class, self.epsilon / (4 + 2 * self.epsilon))
        self.n_max, self.q, self.departures = _parameters(regularity, self.epsilon, regions.epsilon, n_max, q)

        self.round, self.explore_rounds = 1, 0
        self._cover = regions.cover
        self._rivals = cache(lambda decision: self._cover.rivals(decision).nonzero()[0])
        self._estimator = TemperedAggregation(len(self._cover))
        self._explorer = Explorer(Sharing(regions.limited_to(self.n_max)), staleness)
        self._test()

    @property
    def exploiting(self) -> bool:
        """Whether the test passes in the coming round."""
        return 1 < self.round <= self._last_exploit_round

    def ask(self) -> Any:
        if self.exploiting:
            return self._leader
        plan = self._explorer.plan(self._estimator.weights)
        q = 1 - (self.explore_rounds + 1) ** -0.5 if self.q is None else self.q
        return (plan.lambda_ if self._rng.random() < q else plan.omega).draw(self._rng)

    def tell(self, decision: Any, reward: float, observation: Any = None) -> None:
        log_likelihoods = self._cover.log_likelihoods(decision, reward, observation)
        if self.exploiting:
            self._estimator.check(log_likelihoods)
        else:
            self._estimator.update(log_likelihoods)
            self.explore_rounds += 1
            self._test()
        self.round += 1

    def skip_to(self, last: int) -> tuple[Any, int]:
        rounds = max(0, int(min(last, self._last_exploit_round)) - self.round + 1) if self.exploiting else 0
        self.round += rounds
        return self._leader, rounds

    def _test(self) -> None:
        """Line 5: the estimate's best decision, and for how long the evidence against its rivals suffices."""
        self._leader = self._cover.best_decision(self._estimator.weights)
        evidence = self._estimator.shortfalls[self._rivals(self._leader)]
        self.statistic = float(evidence[evidence.argmin()]) if len(evidence) else math.inf
        self._last_exploit_round = last_round_passing(self.statistic)


def last_round_passing(statistic: float) -> float:
    """The last round ``t ≥ 2`` with ``log(t log t) ≤ statistic``; 1 or less if there is none.

    >>> last_round_passing(math.log(100 * math.log(100)) + 1e-9)
    100
    """
    if statistic > 700:  # beyond round 1e300
        return math.inf
    if statistic < 0:
        return 0
    log_round = max(statistic - math.log(max(statistic, 1.0)), 0.5)
    for _ in range(3 if statistic > 10 else 6):  # Newton's method for u + log u = statistic
        log_round *= (1 + statistic - math.log(log_round)) / (1 + log_round)
    return int(math.exp(log_round))


@lru_cache(maxsize=2)
def _prepared(model_class: ModelClass, accuracy: float) -> tuple[Regions, Regularity]:
    """Every model's region, which runs on one class can share."""
    cover = model_class.members()
    if cover is None:
        raise InputError("class", "AE² needs a finite class")
    if len(cover) > MAX_MODELS:
        raise InputError("class", f"AE² takes at most {MAX_MODELS:,} models, got {len(cover):,}")
    regions = Regions(*playable(model_class, cover), accuracy, np.inf)
    return regions, Regularity.of(regions)


def _parameters(
    regularity: Regularity, epsilon: float, accuracy: float, n_max: float | None, q: float | None
) -> tuple[float, float | None, tuple[str, ...]]:
    """Line 2: n_max, q (None where the theorem has none), and why the theorem does not apply."""
    departures, proved_n_max = regularity.failures, regularity.n_max(accuracy)
    if n_max is None:
        n_max = proved_n_max
    elif not departures and not proved_n_max <= n_max < math.inf:
        departures.append(
            f"n_max is {n_max:g}, where the theorem needs a finite one of {proved_n_max:.3g} or more"
        )
    if q is not None:
        departures.append(f"q is set to {q:g}")
    elif not departures:
        q = (4 * n_max + epsilon * regularity.least_glc) / (4 * n_max + 2 * epsilon * regularity.least_glc)
    return n_max, q, tuple(departures)
