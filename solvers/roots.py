"""Many one-dimensional roots at once."""

from collections.abc import Callable

import numpy as np

from graveslai.solvers.arrays import Array

_MAX_STEPS = 100


def falling_roots(
    function: Callable[[Array], Array], low: Array, high: Array, tolerance: float = 1e-12
) -> Array:
    """Where each entry of a falling `function` crosses zero, or the end of its interval if it does not.

    This is false position with Anderson and Björck's damping. SciPy's elementwise solver would take longer
    to import and to set up than these roots take to find.
    """
    at_low, at_high = function(low), function(high)
    other, latest = low, np.where(at_low <= 0, low, high)
    at_other, at_latest = at_low, at_high
    searching = (at_low > 0) & (at_high < 0)
    for _ in range(_MAX_STEPS):
        if not searching.any():
            break
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            share = at_other / (at_other - at_latest)
            guess = np.where(searching, latest * share + other * (at_latest / (at_latest - at_other)), latest)
            at_guess = function(guess)
            damping = 1 - at_guess / at_latest
        crossed = (at_guess > 0) != (at_latest > 0)
        searching &= (np.abs(guess - latest) > tolerance * np.abs(guess)) & (at_guess != 0)
        other = np.where(crossed, latest, other)
        at_other = np.where(crossed, at_latest, at_other * np.where(damping > 0, damping, 0.5))
        latest, at_latest = guess, at_guess
    return latest
