"""Slow, plain formulations that share no code with the package, and helpers for the tests."""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy.optimize import linprog
from scipy.special import rel_entr

import graveslai as gl

FAMILIES = ["gaussian", "bernoulli", "poisson", "exponential"]


def proved(model_class, model, **settings):
    """The package's glc, which must be optimal and pass `verify`."""
    result = gl.glc(model_class, model, **settings)
    assert result.status is gl.Status.OPTIMAL
    assert gl.verify(model_class, model, result)
    return result


def kl(family, p, q, sigma=1.0):
    p, q = np.asarray(p, float), np.asarray(q, float)
    if family == "gaussian":
        return (p - q) ** 2 / (2 * np.asarray(sigma) ** 2)
    if family == "bernoulli":
        return rel_entr(p, q) + rel_entr(1 - p, 1 - q)
    if family == "poisson":
        return rel_entr(p, q) - p + q
    return p / q - 1 - np.log(p / q)


def grid(levels, arms):
    """Every vector of these means that has one best arm."""
    return np.array([row for row in itertools.product(levels, repeat=arms) if row.count(max(row)) == 1])


def covering_value(costs, rows):
    """min costs·x subject to rows·x >= 1."""
    if not len(rows):
        return 0.0
    answer = linprog(costs, A_ub=-np.asarray(rows), b_ub=-np.ones(len(rows)))
    return answer.fun if answer.success else math.inf


class PlainClass:
    """A finite class as the table of all pairwise divergences."""

    def __init__(self, means, family="gaussian", observations=None):
        means = np.asarray(means, float)
        self.pairs = kl(family, means[:, None], means[None])
        if observations is not None:
            self.pairs = self.pairs + rel_entr(observations[:, None], observations[None]).sum(axis=-1)
        self.gaps = means.max(axis=1, keepdims=True) - means
        self.optimal = self.gaps == 0

    @cached_property
    def glc(self):
        return [covering_value(self.gaps[index], self.rows(index)) for index in range(len(self.gaps))]

    def rows(self, index):
        return self.pairs[index][~(self.optimal & self.optimal[index]).any(axis=1)]

    def least_mass(self, models, epsilon):
        """Eq. 10 with its own n for each model: the variables are η and one ratio mass/n per model."""
        arms, left, right = self.gaps.shape[1], [], []
        for place, index in enumerate(models):
            ratio = np.eye(len(models))[place]
            left.append([*self.gaps[index], *(-(1 + epsilon) * self.glc[index] * ratio)])
            left += [[*-row, *((1 - epsilon) * ratio)] for row in self.rows(index)]
        left.append([-1e3] * arms + [0] * len(models))
        right = [0] * (len(left) - 1) + [-1e-1]
        bounds = [(0, None)] * arms + [(1, None)] * len(models)
        answer = linprog([1] * arms + [0] * len(models), A_ub=left, b_ub=right, bounds=bounds)
        return answer.fun if answer.success else math.inf

    def aec(self, weights, epsilon, n_max):
        """The best over every set of models that can share an allocation."""
        table = np.tensordot(weights, self.pairs, 1)

        def best(covered, start):
            values = [covering_value(np.ones(table.shape[1]), np.delete(table, covered, axis=0))]
            for index in range(start, len(table)):
                mass = self.least_mass([*covered, index], epsilon)
                if mass <= n_max and mass < math.inf:
                    values.append(best([*covered, index], index + 1))
            return min(values)

        return best([], 0)


def random_finite(rng, models=8, arms=3):
    """Arguments of a class on a coarse, uneven grid, where ties and confusing alternatives are common."""
    levels = np.sort(rng.uniform(0.05, 0.95, 4))
    arguments = {"means": rng.choice(levels, (models, arms)), "family": rng.choice(FAMILIES).item()}
    if rng.random() < 0.3:
        laws = rng.dirichlet(np.ones(3) * 3, 2)
        arguments["observations"] = laws[(rng.random((models, arms)) < 0.25).astype(int)]
    return arguments
