"""Branching on dual support, for covering programs in which some rows may be excused.

    minimise mass·x  subject to  row_i·x >= 1  or  i in S,  over the sets S that a judge allows

Subsets of an allowed set must be allowed. The minimum can only fall if a row in the support of the current
multipliers is excused, so the search splits on such a row. It leaves behind a proof of its lower bound:
a binary tree, in preorder, whose leaves are a `Bound` or the judge's `Conflict`.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from graveslai.solvers.arrays import Array, Indices, Mask, activity, smallest
from graveslai.solvers.cone import Cone
from graveslai.solvers.covering import Covering, CoveringSolution, Cuts
from graveslai.solvers.result import NO_DEADLINE, Deadline, closed

Allowed = TypeVar("Allowed")

_GAME_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Split:
    """The next subtree has `row` excused; the one after it has `row` kept."""

    row: int


@dataclass(frozen=True, eq=False)
class Bound:
    """Multipliers on kept rows, which bound the minimum from below. With no rows the bound is 0."""

    rows: Indices
    weights: Array


@dataclass(frozen=True, eq=False)
class Conflict:
    """These rows cannot all be excused. A judge adds its evidence in a subclass."""

    rows: frozenset[int]


Node = Split | Bound | Conflict
_Outcome = tuple[list[Node], frozenset[int]]  # a subtree, and the rows whose fate it relies on
_Visit = Generator["_Visit", _Outcome, _Outcome]


class Game:
    """The covering program over any subset of a table's rows. Its value is ``1 / max_ω min row·ω``."""

    def __init__(self, table: Array, cone: Cone) -> None:
        self.table = table
        self._covering = Covering(cone.mass, cone, np.zeros(cone.size, bool))

    def solve(self, rows: Indices, start: Array | None = None) -> CoveringSolution:
        """Solve over `rows`; a `start` near the optimum saves rounds."""
        table = self.table[rows]

        def oracle(point: Array, count: int) -> Cuts:
            chosen = smallest(activity(table, point), count)
            return Cuts(table[chosen], rows[chosen])

        return self._covering.solve(oracle, _GAME_TOLERANCE, start=start)

    def bound(self, leaf: Bound) -> float:
        """What a leaf proves."""
        return self._covering.bound(activity(self.table[leaf.rows].T, leaf.weights), leaf.weights.sum())


class Search(Generic[Allowed]):
    """Finds the best set to excuse.

    `judge` extends an allowed set, starting from `empty`, by one row. It returns the larger set, a
    `Conflict`, or None if it cannot decide. After `run`, `best` is the best set, `solution` the game on the
    other rows, and `proof` the tree behind `lower`.
    """

    def __init__(
        self,
        game: Game,
        empty: Allowed,
        judge: Callable[[Allowed, int], Allowed | Conflict | None],
        tolerance: float,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self._game, self._judge, self._tolerance, self._deadline = game, judge, tolerance, deadline
        self._excused: Mask = np.zeros(len(game.table), bool)
        self._kept: list[int] = []
        self._conflicts: dict[int, list[Conflict]] = {}
        self._reach = game.table.max(axis=1)
        self.best = self._empty = empty
        self.solution = game.solve(np.arange(len(game.table)))
        self.proof: list[Node] = []

    def run(self) -> "Search[Allowed]":
        # The tree can be deeper than Python's stack, so visits yield their recursive calls.
        visits = [self._visit(self._empty, self.solution)]
        outcome: _Outcome | None = None
        while visits:
            try:
                visits.append(next(visits[-1]) if outcome is None else visits[-1].send(outcome))
                outcome = None
            except StopIteration as finished:
                visits.pop()
                outcome = finished.value
                self.proof = finished.value[0]
        return self

    @property
    def lower(self) -> float:
        return min(lower_bound(self._game, self.proof), self.solution.upper)

    def _visit(self, allowed: Allowed, solution: CoveringSolution) -> _Visit:
        """Search the sets that hold the excused rows and none of the kept ones."""
        if solution.upper < self.solution.upper:
            self.best, self.solution = allowed, solution
        support = _leaf(solution)
        undecided = [row for row in support.rows.tolist() if row not in self._kept]
        leaf = self._prune(solution) if undecided else support
        if leaf is not None:
            return [leaf], frozenset(leaf.rows.tolist())

        row = min(undecided, key=lambda row: self._reach[row])
        larger = self._extend(allowed, row)
        if isinstance(larger, Conflict):
            if_excused: _Outcome = [larger], larger.rows
        elif larger is None:
            leaf = self._kept_bound(solution)
            if_excused = [leaf], frozenset([row, *leaf.rows.tolist()])
        else:
            self._excused[row] = True
            rest = (~self._excused).nonzero()[0]
            if_excused = yield self._visit(larger, self._game.solve(rest, solution.point))
            self._excused[row] = False
        if row not in if_excused[1]:
            return if_excused  # that subtree holds whatever becomes of this row

        self._kept.append(row)
        if_kept = yield self._visit(allowed, solution)
        self._kept.pop()
        if row not in if_kept[1]:
            return if_kept
        return [Split(row), *if_excused[0], *if_kept[0]], (if_excused[1] | if_kept[1]) - {row}

    def _extend(self, allowed: Allowed, row: int) -> Allowed | Conflict | None:
        known = self._conflicts.setdefault(row, [])
        for conflict in known:
            if all(other == row or self._excused[other] for other in conflict.rows):
                return conflict
        verdict = self._judge(allowed, row)
        if isinstance(verdict, Conflict):
            known.append(verdict)
        return verdict

    def _prune(self, solution: CoveringSolution) -> Bound | None:
        """A leaf on the kept rows, if they leave no room to improve or time is up."""
        if self._kept:
            nearest = Bound(np.array([min(self._kept, key=lambda row: self._reach[row])]), np.ones(1))
            if self._deadline.passed or self._settles(nearest):
                return nearest
            if len(self._kept) > 1 and self._settles(leaf := self._kept_bound(solution)):
                return leaf
        elif self._deadline.passed or self.solution.upper == 0:
            return Bound(np.empty(0, np.intp), np.empty(0))
        return None

    def _settles(self, leaf: Bound) -> bool:
        return closed(self._game.bound(leaf), self.solution.upper, self._tolerance / 2)

    def _kept_bound(self, solution: CoveringSolution) -> Bound:
        return _leaf(self._game.solve(np.array(self._kept, np.intp), solution.point))


def lower_bound(game: Game, proof: Sequence[Node]) -> float:
    """The bound that a well-formed proof gives. The proof stays well-formed when the table changes."""
    return min((game.bound(node) for node in proof if isinstance(node, Bound)), default=np.inf)


def misplaced_leaves(proof: Sequence[Node]) -> Iterator[int]:
    """Positions at which `proof` is no whole tree, or a leaf relies on what its branch does not assume."""
    pending: list[dict[int, bool]] = [{}]  # for each subtree to come: row -> whether it is excused
    for position, node in enumerate(proof):
        if not pending:
            yield position
            return
        fate = pending.pop()
        if isinstance(node, Split):
            pending += [fate | {node.row: False}, fate | {node.row: True}]
        elif any(fate.get(row) is not isinstance(node, Conflict) for row in node.rows):
            yield position
    if pending:
        yield len(proof)


def _leaf(solution: CoveringSolution) -> Bound:
    used = solution.multipliers > 0
    return Bound(solution.cuts.witnesses[used], solution.multipliers[used])
