"""One class of your own, given in two ways. Arms 1 and 2 are twins: their means differ by at most LIMIT."""

import cvxpy as cp
import numpy as np

import graveslai as gl

LIMIT = 0.1
TWIN = {1: 2, 2: 1}


def constraints(means):
    """The class, as convex constraints on a CVXPY vector."""
    return [cp.abs(means[1] - means[2]) <= LIMIT]


def closest_alternatives(means, weights, optimal):
    """The same class, by its closest alternatives, for a model in which arm 0 is best.

    glc only asks with an infinite weight on the best arm. So a rival rises to it, and drags its twin along.
    """
    if weights[0] < np.inf:
        raise NotImplementedError("allocate and aec also ask with finite weights, under which arm 0 falls")
    alternatives = np.tile(means, (len(means), 1))
    np.fill_diagonal(alternatives, means[0])
    for rival, twin in TWIN.items():
        alternatives[rival, twin] = max(means[twin], means[0] - LIMIT)
    return alternatives[~optimal]


if __name__ == "__main__":
    model = [0.9, 0.6, 0.55, 0.5]
    for name, model_class in [
        ("no structure", gl.Unstructured()),
        ("by constraints", gl.Convex(constraints)),
        ("by a function", gl.Custom(closest_alternatives)),
    ]:
        result = gl.glc(model_class, model)
        proved = gl.verify(model_class, model, result).valid
        print(
            f"{name:>14}: glc {result.value:.4f}, {result.status}, verified {proved}, {result.allocation.round(2)}"
        )
