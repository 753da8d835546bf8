"""Logs of past rounds, in CSV as spreadsheets and people write it."""

import csv
import re
from os import PathLike
from pathlib import Path

import numpy as np

from graveslai import documents
from graveslai.models import checks
from graveslai.models.bandit_cover import BanditClass
from graveslai.models.base import ModelClass
from graveslai.models.checks import InputError
from graveslai.models.data import Data
from graveslai.solvers.arrays import Array, Mask

_COLUMNS = {
    "decision": ("decision", "decisions", "arm", "action"),
    "reward": ("reward", "rewards"),
    "observation": ("observation", "observations"),
    "count": ("count", "counts", "pulls"),
    "mean": ("mean", "means"),
}
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def load_log(path: str | PathLike[str], model_class: ModelClass, size: int | None = None) -> Data:
    """Read a CSV file with the columns ``decision`` and ``reward``, or ``decision``, ``count`` and ``mean``.

    A log of rounds may also have ``observation``. Other columns are ignored. `size` is the number of
    decisions where the class does not fix it; by default the log's highest decision is the last.
    """
    with documents.named(Path(path)):
        table = _Table(documents.text(Path(path)).splitlines())
        decisions, size = table.numbers("decision"), model_class.size or size
        last = size - 1 if size else 10**7
        whole = (decisions >= 0) & (decisions <= last) & (decisions % 1 == 0)
        table.require("decision", whole, f"a whole number from 0 to {last} (decisions are numbered from 0)")
        size = size or int(decisions.max(initial=0)) + 1
        if not len(decisions):
            raise InputError("", "has no rows under its header")
        if table.columns.keys() >= {"reward", "count"}:
            raise InputError("", "has both a reward and a count; name the column mean if the rows are totals")
        if "reward" not in table.columns:
            return _from_totals(table, decisions, size)
        rewards, observations = table.numbers("reward"), None
        if isinstance(model_class, BanditClass):
            possible = np.broadcast_to(model_class.family.can_yield(rewards), rewards.shape)
            table.require("reward", possible, model_class.family.reward_range)
        if "observation" in table.columns:
            observations = table.numbers("observation", blank="-1")
            table.require(
                "observation", (observations >= -1) & (observations % 1 == 0), "a symbol's number, or nothing"
            )
        return Data.from_log(decisions, rewards, observations, size=size)


def _from_totals(table: "_Table", decisions: Array, size: int) -> Data:
    counts, means = table.numbers("count"), table.numbers("mean", blank="nan")
    table.require("count", (counts >= 0) & (counts % 1 == 0), "a whole number of 0 or more")
    table.require("mean", (counts == 0) | ~np.isnan(means), "a number")
    played = decisions.astype(np.intp)
    pulls = np.bincount(played, counts, size)
    return Data(pulls, np.bincount(played, counts * np.nan_to_num(means), size) / np.maximum(pulls, 1))


class _Table:
    """The rows under the first line that has the needed headers, with whichever separator that line uses."""

    def __init__(self, lines: list[str]) -> None:
        start, self._separator, header = _find_header(lines)
        self.columns = {name: place for place, name in enumerate(header) if name}
        for name in self.columns:
            if header.count(name) > 1:
                raise InputError(f"line {start + 1}", f"has more than one column for the {name}")
        reader = csv.reader(lines[start + 1 :], delimiter=self._separator, skipinitialspace=True, strict=True)
        self._rows: list[list[str]] = []
        self._lines: list[int] = []
        try:
            for row in reader:
                if not "".join(row).strip() or (row[0][:1].isalpha() and _named(row) == header):
                    continue
                if "".join(row[len(header) :]).strip():
                    cause = f"has {len(row)} values under {len(header)} headers; is a decimal comma splitting one?"
                    raise InputError(f"line {start + 1 + reader.line_num}", cause)
                self._rows.append(row)
                self._lines.append(start + 1 + reader.line_num)
        except csv.Error as error:
            raise InputError(
                f"after line {[start + 1, *self._lines][-1]}", f"a quotation mark is out of place ({error})"
            ) from None

    def numbers(self, name: str, blank: str = "") -> Array:
        """A column, with a decimal point or a decimal comma."""
        place = self.columns[name]
        cells = [(row[place].strip() if place < len(row) else "") or blank for row in self._rows]
        distinct = set(cells)
        marked = [cell for cell in distinct if "," in cell or ("." in cell and self._separator == ";")]
        if marked and all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
            cause = "a number whose separator cannot mark thousands; write it as 1234 or 1.2340"
            self.require(name, ~np.isin(cells, marked), cause)
        if any("," in cell for cell in marked):
            self.require(name, np.char.find(cells, ".") < 0, "a decimal comma, as in other rows")
        values = {cell: _number(cell) for cell in distinct}
        result = np.array([values[cell] for cell in cells], float)
        self.require(
            name, (np.abs(result) <= checks.LARGEST) | np.isin(cells, [blank] * bool(blank)), "a number"
        )
        return result

    def require(self, name: str, allowed: Mask, expected: str) -> None:
        for index in (~allowed).nonzero()[0]:
            cell = "".join(self._rows[index][self.columns[name] :][:1])
            raise InputError(
                f"line {self._lines[index]}, {name}", f"expected {expected}, got {checks.shown(cell)}"
            )


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            header = _named(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
            if {"decision", "reward"} <= set(header) or {"decision", "count", "mean"} <= set(header):
                return index, separator, header
    raise InputError("", "has no header with the columns decision and reward, or decision, count and mean")


def _named(cells: list[str]) -> list[str]:
    """The column that each header stands for, or the empty string."""
    return [
        next((name for name, words in _COLUMNS.items() if cell.strip().lower() in words), "")
        for cell in cells
    ]


def _number(cell: str) -> float:
    plain = cell.lower().replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", " ")
    try:
        return float({"true": "1", "false": "0"}.get(plain, plain))
    except ValueError:
        return np.nan
