"""The loop that AE² and AE²⋆ share."""

import math
from abc import abstractmethod
from typing import Any

from graveslai.algorithms.agent import Agent, Seed, generator
from graveslai.algorithms.estimation import Estimation
from graveslai.algorithms.exploration import Plan, Planner
from graveslai.algorithms.trace import Epoch, ExploreRound, Trace
from graveslai.models import checks


class ExploreOrExploit(Agent):
    """Exploits while a likelihood-ratio test rules out every rival, and otherwise explores by the AEC.

    Attributes:
        statistic: the left side of the test.
        trace: what happened in each explore round and epoch, if that was asked for.
    """

    def __init__(self, epsilon: float, seed: Seed, trace: bool) -> None:
        self.epsilon = checks.number("epsilon", epsilon, 1e-6, 0.5)
        self.accuracy = self.epsilon / (4 + 2 * self.epsilon)
        self.round, self._rng, self.trace = 1, generator(seed), Trace() if trace else None

    @abstractmethod
    def _chance_of_lambda(self) -> float:
        """q in the coming explore round."""

    @abstractmethod
    def _new_planner(self) -> Planner:
        """The exploration program on the estimator's new cover."""

    @property
    def exploiting(self) -> bool:
        return 1 < self.round <= self._last_exploit_round

    @property
    def explore_rounds(self) -> int:
        return self._estimation.rounds

    def ask(self) -> Any:
        if self.exploiting:
            return self._leader
        plan = self._plan or self._replan()
        return (plan.lambda_ if self._rng.random() < self._chance_of_lambda() else plan.omega).draw(self._rng)

    def tell(self, decision: Any, reward: float, observation: Any = None) -> None:
        events = self._estimation.cover.events(decision, reward, observation)
        if self.exploiting:
            self._estimation.check(events)
        else:
            entry = None if self.trace is None else self._described()
            if self._estimation.update(events):
                self._test()
            if self.trace is not None and entry is not None:
                self.trace.rounds.append(entry)
        self.round += 1

    def skip_to(self, last: int) -> tuple[Any, int]:
        rounds = max(0, int(min(last, self._last_exploit_round)) - self.round + 1) if self.exploiting else 0
        self.round += rounds
        return self._leader, rounds

    def _start(self, estimation: Estimation) -> None:
        self._estimation, self._epoch, self.shape = estimation, 0, estimation.cover[0].shape
        self._test()

    def _test(self) -> None:
        """The estimate's best decision, and for how long the evidence against its rivals suffices."""
        estimation = self._estimation
        if self._epoch != estimation.epoch:
            self._epoch, self.planner = estimation.epoch, self._new_planner()
            if self.trace is not None:
                sizes = len(estimation.cover), len(self.planner.active)
                self.trace.epochs.append(Epoch(estimation.rounds + 1, *sizes, estimation.rho))
        self._plan: Plan | None = None
        self._leader = self.planner.cover.best_decision(estimation.estimator.weights)
        self.statistic = estimation.statistic(self._leader)
        self._last_exploit_round = last_round_passing(self.statistic)

    def _replan(self) -> Plan:
        self._plan = self.planner.plan(self._estimation.estimator.weights)
        return self._plan

    def _described(self) -> ExploreRound:
        plan, weights = self._plan or self._replan(), self._estimation.estimator.weights
        return ExploreRound(self.round, self.statistic, self._chance_of_lambda(), plan, weights, self.planner)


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
