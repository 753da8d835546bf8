"""AE²⋆, and the AEC on covers."""

from functools import partial

import numpy as np

import graveslai as gl
from benchmarks.harness import benchmark, compare, grid, slopes
from benchmarks.structured import random_linear


@benchmark
def ae2_star():
    means = grid(5, 3)
    yield slopes(
        "90-model grid", partial(gl.Finite, means), means.tolist().index([0.7, 0.3, 0.5]), "ae2-star", 10
    )
    yield slopes("Gaussian, means 0.9, 0.6, 0.4", gl.Unstructured, [0.9, 0.6, 0.4], "ae2-star", 10)
    yield slopes("linear, 3 arms", partial(gl.Linear, [[1, 0], [0, 1], [0.8, 0.3]]), [1, 0], "ae2-star", 10)
    arms, theta = random_linear(6, 3, 60)
    yield slopes("linear, 6 arms", partial(gl.Linear, arms), theta, "ae2-star", 10)
    model = {"means": [0.5] * 7 + [0.6], "informative": 2}
    yield slopes("informative arm, A = 8, N = 4", partial(gl.InformativeArm, 4, 0.9), model, "ae2-star", 10)


@benchmark
def tabular_under_ae2_star():
    transitions = [[[[0.5, 0.5], [0.25, 0.75]], [[0.5, 0.5], [0.5, 0.5]]]]
    model = {"transitions": transitions, "rewards": [[[0.9, 0.1], [0.5, 0.5]], [[0.1, 0.9], [0.8, 0.1]]]}
    yield slopes("tabular, H = S = A = 2", partial(gl.TabularMdp, 0.05, 1.5, sigma=0.3), model, "ae2-star", 2)


@benchmark
def aec_on_covers():
    arms, theta = random_linear(10, 3, 61)
    for name, model_class, model in [
        ("5 Gaussian arms", gl.Unstructured(), np.linspace(0.1, 0.9, 5)),
        ("10 linear arms", gl.Linear(arms), theta),
    ]:
        for size in (64, 640):
            cover = gl.make_cover(model_class, model, max_size=size)
            yield compare(
                f"{name}, {len(cover)} models",
                partial(gl.aec, model_class, model, cover=cover, epsilon=0.1, time_limit=20),
            )
