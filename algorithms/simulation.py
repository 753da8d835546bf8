"""Plays agents against a model, jumping over the rounds that cannot change them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from graveslai.algorithms.agent import Agent, Seed, generator
from graveslai.models import checks
from graveslai.models.base import Model
from graveslai.models.checks import InputError
from graveslai.solvers.arrays import Array

MAX_PLAYED = 1_000_000


class RunTooLongError(RuntimeError):
    """A run needs more rounds played one by one than its limit allows."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One run.

    Attributes:
        checkpoints: the rounds after which it was measured, rising, the horizon last.
        regret: (checkpoints,) pseudo-regret: the sum of the gaps of the decisions played.
        pulls: how often each decision was played by the horizon, as exact integers.
        played: how many rounds were played one by one.
    """

    checkpoints: tuple[int, ...]
    regret: Array
    pulls: dict[Any, int]
    played: int


def simulate(
    agent: Agent,
    model: Model,
    horizon: float,
    *,
    checkpoints: Sequence[float] = (),
    seed: Seed = None,
    jump: bool = True,
    max_played: int = MAX_PLAYED,
) -> Trajectory:
    """Play a new agent against `model` for `horizon` rounds, up to 1e300.

    With ``jump=False`` every round is played, and the same seeds give the same trajectory. A run that
    needs more than `max_played` rounds played one by one raises `RunTooLongError`.

    >>> from graveslai import AE2, Finite
    >>> pair = Finite([[0.9, 0.1], [0.1, 0.9]], "bernoulli")
    >>> sum(simulate(AE2(pair, seed=0), pair.model(0), 1e100, seed=1).pulls.values()) == 10**100
    True
    """
    stops = checked_checkpoints(horizon, checkpoints)
    max_played = checks.rounds("max_played", max_played)
    if agent.round != 1:
        raise InputError("agent", f"expected a new one, got one in round {agent.round}")
    if not isinstance(model, Model):
        raise InputError("model", f"expected a model built by its class, got {checks.shown(model)}")
    agent.check_shape(model)
    # Ignored outcomes have a stream of their own, so that skipping them leaves the others as they are.
    informative, ignored = generator(seed).spawn(2)
    pulls: Counter[Any] = Counter()
    regret, played, gap = [], 0, cache(lambda decision: float(model.visits(decision) @ model.gaps))
    for stop in stops:
        while agent.round <= stop:
            if jump and agent.exploiting:
                decision, rounds = agent.skip_to(stop)
                pulls[decision] += rounds
                continue
            if (played := played + 1) > max_played:
                raise RunTooLongError(_too_long(agent, model, max_played))
            decision = agent.ask()
            agent.tell(decision, *model.draw(decision, ignored if agent.exploiting else informative))
            pulls[decision] += 1
        regret.append(math.fsum(count * gap(decision) for decision, count in pulls.items()))
    return Trajectory(stops, np.array(regret), dict(pulls), played)


def checked_checkpoints(horizon: float, checkpoints: Sequence[float]) -> tuple[int, ...]:
    """The checkpoints and the horizon, as rising integers."""
    last = checks.rounds("horizon", horizon)
    return tuple(sorted({last, *(checks.rounds("checkpoints", each, last) for each in checkpoints)}))


def _too_long(agent: Agent, model: Model, max_played: int) -> str:
    cause = (
        "The model has tied optimal decisions, so the exploit test may never pass"
        if model.least_gap == 0
        else "Some rivals are very hard to rule out, or the agent does not jump"
    )
    return (
        f"stopped in round {agent.round:.3g} after playing {max_played:,} rounds one by one. {cause}. "
        "Shorten the horizon, or raise max_played (--max-played)"
    )
