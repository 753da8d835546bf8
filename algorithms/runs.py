"""Seeded runs of named algorithms on one model."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graveslai.algorithms.ae2 import AE2
from graveslai.algorithms.ae2_star import AE2Star
from graveslai.algorithms.loop import ExploreOrExploit
from graveslai.algorithms.simulation import MAX_PLAYED, checked_checkpoints, simulate
from graveslai.models import checks
from graveslai.models.base import ModelClass
from graveslai.models.checks import InputError
from graveslai.programs.graves_lai import glc
from graveslai.solvers.arrays import Array

ALGORITHMS: dict[str, Callable[..., ExploreOrExploit]] = {"ae2": AE2, "ae2-star": AE2Star}
MAX_RUNS = 1_000_000


@dataclass(frozen=True, eq=False)
class RunResult:
    """Regret of several runs.

    Attributes:
        checkpoints: the rounds after which regret was measured.
        glc: the model's Graves-Lai coefficient (the upper end of its bracket).
        regret: for each algorithm, pseudo-regret (runs, checkpoints).
        departures: for each algorithm, why its theorem does not cover these runs; empty if it does.
        traces: with ``trace=True``, for each algorithm and run, the columns of `Trace.table` and the `epochs`.
    """

    checkpoints: tuple[int, ...]
    glc: float
    regret: dict[str, Array]
    departures: dict[str, tuple[str, ...]]
    traces: dict[str, list[Any]]


def run(
    model_class: ModelClass,
    model: object,
    algorithms: str | Sequence[str] | None = None,
    *,
    horizon: float,
    runs: int = 1,
    seed: int = 0,
    checkpoints: Sequence[float] = (),
    max_played: int = MAX_PLAYED,
    **settings: Any,
) -> RunResult:
    """Run each algorithm `runs` times against `model`. Further keywords go to the agents that take them.

    The default is ``ae2`` on a finite class and ``ae2-star`` on any other.
    A run's randomness depends only on `seed`, the algorithm's name and the run's number.
    """
    truth, stops = model_class.adopt(model), checked_checkpoints(horizon, checkpoints)
    runs, seed = checks.whole("runs", runs, 1, MAX_RUNS), checks.whole("seed", seed, 0, 2**128)
    if algorithms is None:
        algorithms = "ae2-star" if model_class.members() is None else "ae2"
    listed = [algorithms] if isinstance(algorithms, str) else algorithms
    names = dict.fromkeys(checks.choice("algorithm", name, ALGORITHMS) for name in listed)
    known = {
        name: set(inspect.signature(ALGORITHMS[name]).parameters) - {"model_class", "seed", "shape"}
        for name in names
    }
    for key in settings.keys() - set().union(*known.values()):
        raise InputError(key, f"is no setting of {' or '.join(names)}; choose an algorithm that has it")
    taken = {name: {key: settings[key] for key in settings.keys() & known[name]} for name in names}
    traces: dict[str, list[Any]] = {name: [] for name in names if settings.get("trace")}
    coefficient = glc(model_class, truth).value
    regret, departures = {name: np.empty((runs, len(stops))) for name in names}, {}
    for name in names:
        for number in range(runs):
            for_agent, for_model = np.random.SeedSequence(
                seed, spawn_key=(zlib.crc32(name.encode()), number)
            ).spawn(2)
            agent = ALGORITHMS[name](model_class, seed=for_agent, shape=truth.shape, **taken[name])
            trajectory = simulate(
                agent, truth, stops[-1], checkpoints=stops, seed=for_model, max_played=max_played
            )
            regret[name][number] = trajectory.regret
            if agent.trace is not None:
                traces[name].append(
                    {**agent.trace.table(truth), "epochs": [each._asdict() for each in agent.trace.epochs]}
                )
        departures[name] = (*agent.departures, *["this model has a glc of 0"] * (coefficient == 0))
    return RunResult(stops, coefficient, regret, departures, traces)
