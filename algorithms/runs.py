"""Seeded runs of named algorithms on one model."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from graveslai.algorithms.ae2 import AE2
from graveslai.algorithms.agent import Agent
from graveslai.algorithms.simulation import MAX_PLAYED, checked_checkpoints, simulate
from graveslai.models import checks
from graveslai.models.base import ModelClass
from graveslai.programs.graves_lai import glc
from graveslai.solvers.arrays import Array

ALGORITHMS: dict[str, Callable[..., Agent]] = {"ae2": AE2}
MAX_RUNS = 1_000_000


@dataclass(frozen=True, eq=False)
class RunResult:
    """Regret of several runs.

    Attributes:
        checkpoints: the rounds after which regret was measured.
        glc: the model's Graves-Lai coefficient (the upper end of its bracket).
        regret: for each algorithm, pseudo-regret (runs, checkpoints).
        departures: for each algorithm, why its theorem does not cover these runs; empty if it does.
    """

    checkpoints: tuple[int, ...]
    glc: float
    regret: dict[str, Array]
    departures: dict[str, tuple[str, ...]]


def run(
    model_class: ModelClass,
    model: object,
    algorithms: str | Sequence[str] = "ae2",
    *,
    horizon: float,
    runs: int = 1,
    seed: int = 0,
    checkpoints: Sequence[float] = (),
    max_played: int = MAX_PLAYED,
    **settings: float,
) -> RunResult:
    """Run each algorithm `runs` times against `model`. Further keywords go to the agents.

    A run's randomness depends only on `seed`, the algorithm's name and the run's number.
    """
    truth, stops = model_class.adopt(model), checked_checkpoints(horizon, checkpoints)
    runs, seed = checks.whole("runs", runs, 1, MAX_RUNS), checks.whole("seed", seed, 0, 2**128)
    listed = [algorithms] if isinstance(algorithms, str) else algorithms
    names = dict.fromkeys(checks.choice("algorithm", name, ALGORITHMS) for name in listed)
    coefficient = glc(model_class, truth).value
    regret, departures = {name: np.empty((runs, len(stops))) for name in names}, {}
    for name in names:
        for number in range(runs):
            for_agent, for_model = np.random.SeedSequence(
                seed, spawn_key=(zlib.crc32(name.encode()), number)
            ).spawn(2)
            agent = checks.built(
                ALGORITHMS[name], {"model_class": model_class, "seed": for_agent, **settings}
            )
            trajectory = simulate(
                agent, truth, stops[-1], checkpoints=stops, seed=for_model, max_played=max_played
            )
            regret[name][number] = trajectory.regret
        departures[name] = (*agent.departures, *["this model has a glc of 0"] * (coefficient == 0))
    return RunResult(stops, coefficient, regret, departures)
