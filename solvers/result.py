"""What every solve returns: a bracket around the optimum, and how the search ended."""

import math
import time
from dataclasses import dataclass
from enum import StrEnum

from graveslai.solvers.arrays import Array

TOLERANCE = 1e-6
"""The relative width within which a bracket counts as closed, unless the caller sets another."""


class SolverError(RuntimeError):
    """A back end refused a program, or gave an answer that failed its check."""


class Status(StrEnum):
    """How a solve ended. Under every status the bracket holds."""

    OPTIMAL = "optimal"
    INEXACT = "inexact"
    TIME_LIMIT = "time_limit"
    INFEASIBLE = "infeasible"

    @classmethod
    def of(cls, lower: float, upper: float, tolerance: float, timed_out: bool = False) -> "Status":
        """The status that a bracket has earned."""
        if closed(lower, upper, tolerance):
            return cls.OPTIMAL
        return cls.TIME_LIMIT if timed_out else cls.INEXACT


def closed(lower: float, upper: float, tolerance: float) -> bool:
    """Whether the bracket is within the relative `tolerance`."""
    return lower >= upper or (upper < math.inf and upper - lower <= tolerance * abs(upper))


@dataclass(frozen=True, eq=False)
class Bracket:
    """The minimum of a program lies in ``[lower, upper]``."""

    lower: float
    upper: float
    status: Status

    @property
    def value(self) -> float:
        """The upper end, which the returned solution attains."""
        return self.upper

    @property
    def width(self) -> float:
        """The bracket's width as a share of its upper end."""
        return 0.0 if self.lower >= self.upper else 1 - self.lower / self.upper


@dataclass(frozen=True, eq=False)
class Solution(Bracket):
    """A bracket with the point (columns,) that attains it, and the multipliers (rows,) behind its lower end.

    An infeasible linear program has a Farkas ray for its multipliers. What a back end lacks is empty.
    """

    point: Array
    multipliers: Array


class Deadline:
    """A time limit in seconds, counted from now and shared by nested solves."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining == 0


NO_DEADLINE = Deadline()
