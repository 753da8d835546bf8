"""The AEC as an epigraph MILP, with one binary for each model.

    maximise t  subject to, for each model,  covered = 1 ⇒ η is ε-optimal,  covered = 0 ⇒ ω·d ≥ t

A multiple of an ε-optimal η is ε-optimal, so its mass is fixed at n_max, which also sets the big-M.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graveslai.models.checks import InputError
from graveslai.programs.regions import Regions
from graveslai.programs.sharing import Incompatible, Share, Sharing
from graveslai.solvers import pyomo_model
from graveslai.solvers.arrays import Array, Indices, Mask, activity
from graveslai.solvers.branching import Conflict, Game
from graveslai.solvers.linear_program import LinearProgram, Rows, Variables
from graveslai.solvers.result import Deadline

MAX_MODELS = 2_000
MAX_N_MAX = 1e8
_INFINITE = 1e6  # an infinite divergence is written as this multiple of what its row can ask for


def epigraph_program(regions: Regions, table: Array, conflicts: Sequence[Conflict] = ()) -> LinearProgram:
    """The MILP, whose minimum is ``-1/aec``. Where aec is 0, ``t`` stops at its upper bound.

    In a class with infinitely many alternatives it holds only some of their rows, so it is a relaxation.
    """
    cone, n_max, count = regions.cone, regions.n_max, len(table)
    if n_max > MAX_N_MAX:
        raise InputError(
            "n_max", f"the MILP needs one of at most {MAX_N_MAX:g}; branching takes any, or none"
        )
    if count > MAX_MODELS:
        raise InputError(
            "method", f"the MILP takes at most {MAX_MODELS:,} models, got {count:,}; use branching"
        )
    first_binary, rate = 2 * cone.size, 2 * cone.size + count
    binaries = first_binary + np.arange(count)
    ceiling = 2 * cone.best_ratio(np.where(table < np.inf, table, 0.0).max(axis=0), cone.mass) or 1.0
    separation = np.minimum(table / ceiling, _INFINITE)

    owners, gains, tolls = _rows_of_all(regions)
    margins = np.minimum(gains, _INFINITE * tolls.max(axis=1, keepdims=True, initial=0.0)) - tolls
    priced = (margins < 0).any(axis=1)
    longest = cone.best_ratio(np.ones(cone.size), cone.mass)  # the most visits in one round
    big_m = -n_max * longest * margins[priced].min(axis=1, initial=0.0)
    forbidden = np.array([~regions[model].allowed for model in range(count)], float)
    restricted = forbidden.any(axis=1)
    clashes = np.zeros((len(conflicts), count))
    for row, conflict in zip(clashes, conflicts, strict=True):
        row[list(conflict.rows)] = 1.0

    balance = cone.balance(np.zeros(cone.size, bool))
    variables = [
        Variables("eta", cone.size),
        Variables("omega", cone.size),
        Variables("covered", count, upper=1.0, integer=True),
        Variables("t", 1, cost=-ceiling, upper=1.0),
    ]
    constraints = [
        *balance,
        *(replace(rows.shifted(cone.size), name=f"omega_{rows.name}") for rows in balance),
        Rows.dense("eta_mass", cone.mass[None], n_max, n_max),
        Rows.dense("omega_mass", cone.mass[None], 1, 1).shifted(cone.size),
        Rows.dense("informative", np.minimum(gains, _INFINITE), 0).plus(
            binaries[owners], regions.epsilon - 1
        ),
        Rows.dense("cheap", margins[priced], -big_m).plus(binaries[owners[priced]], -big_m),
        Rows.dense("regret_free", forbidden[restricted], upper=n_max * longest).plus(
            binaries[restricted], n_max * longest
        ),
        Rows.dense("separated", separation, 0).shifted(cone.size).plus(binaries, 1).plus(rate, -1),
        Rows.dense("conflict", clashes, upper=clashes.sum(axis=1) - 1).shifted(first_binary),
    ]
    return LinearProgram("aec", variables, constraints)


def solve_milp(sharing: Sharing, game: Game, solver: str, deadline: Deadline) -> tuple[Share, Array]:
    """The models that the MILP covers, and the game's point on the rest.

    The solver only picks the set. If its tolerances let through one that shares no allocation, that set is
    cut off and the MILP is solved again.
    """
    regions, count = sharing.regions, len(game.table)
    if not pyomo_model.has_solver(solver):
        raise InputError("solver", f"Pyomo finds none named {solver!r} on this machine")
    conflicts: list[Conflict] = []
    share: Share | Incompatible | None = None
    while not isinstance(share, Share):
        share = sharing.empty
        point = pyomo_model.solve(epigraph_program(regions, game.table, conflicts), solver, deadline).point
        if len(point):
            chosen = (point[-1 - count : -1] > 0.5).nonzero()[0]
            rates = activity(game.table[chosen], point[regions.cone.size : 2 * regions.cone.size].clip(0))
            for model in chosen[np.argsort(rates, kind="stable")].tolist():
                verdict = sharing.extend(share, model)
                if isinstance(verdict, Share):
                    share = verdict
                elif not deadline.passed:
                    conflicts.append(verdict or Conflict(frozenset([*share.models, model])))
                    share = None
                    break
    return share, game.solve(np.setdiff1d(np.arange(count), share.models)).point


def _rows_of_all(regions: Regions) -> tuple[Indices, Array, Array]:
    """For each alternative of each model: the model, the divergences, and the model's tolls."""
    gains, count = [], len(regions.cover)
    for model in range(count):
        # The weights must be positive to place the rows of a continuous class, and 0 to show infinite ones.
        alternatives = regions.alternatives(model)
        weights = np.minimum(regions[model].glc.allocation, regions.n_max)
        found = [alternatives.closest(each, MAX_MODELS).rows for each in (weights, 0 * weights)]
        gains.append(_undominated(np.concatenate(found), regions[model].allowed))
    owners = np.repeat(np.arange(count), [len(rows) for rows in gains])
    return owners, np.concatenate(gains), np.array([regions[model].tolls for model in range(count)])[owners]


def _undominated(rows: Array, allowed: Mask) -> Array:
    """The rows, on the allowed cells, that no other row implies."""
    rows = np.where(allowed, rows, 0.0)
    rows, kept = rows[np.lexsort(rows.T)], []
    while len(rows):
        kept.append(rows[0])
        rows = rows[(rows < rows[0]).any(axis=1)]
    return np.array(kept).reshape(-1, len(allowed))
