"""Non-negative vectors whose entries may be limits: infinite, or positive but vanishing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Numbers = NDArray[Any]

TRACE = 1e-300
"""Stands for "any positive amount": it costs nothing, and against an infinite entry it counts in full."""


def activity(rows: Array, point: Array) -> Array:
    """``rows @ point`` for non-negative arrays, with ``0 * inf = 0``."""
    unlimited = point == np.inf
    finite = np.where(unlimited, 0.0, point)
    with np.errstate(invalid="ignore", over="ignore"):
        total: Array = rows @ finite
        undefined = np.isnan(total)
        if undefined.any():
            used = finite > 0
            total[undefined] = rows[undefined][:, used] @ finite[used]
    if unlimited.any():
        total[(rows[:, unlimited] > 0).any(axis=1)] = np.inf
    return total


def cost_of(point: Array, costs: Array) -> float:
    """``costs @ point``, where traces and free entries cost nothing."""
    paid = (costs > 0) & (point > TRACE)
    return float(costs[paid] @ point[paid])


def traces(point: Array) -> Mask:
    """Where `point` is positive but vanishing."""
    return (point > 0) & (point <= TRACE)


def divided(point: Array, divisor: float) -> Array:
    """``point / divisor``, with traces left as they are."""
    return np.where(point > TRACE, point / divisor, point)


def smallest(values: Array, count: int) -> Indices:
    """Positions of the `count` smallest finite values, smallest first."""
    chosen = np.argpartition(values, count)[:count] if 8 * count < len(values) else np.arange(len(values))
    chosen = chosen[np.argsort(values[chosen], kind="stable")[:count]]
    return chosen[values[chosen] < np.inf]
