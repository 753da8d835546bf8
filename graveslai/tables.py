"""Results as text for a terminal."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from graveslai.algorithms.runs import RunResult
from graveslai.models.base import Model, ModelClass
from graveslai.programs.aec import AecResult
from graveslai.programs.allocation import AllocationResult
from graveslai.programs.graves_lai import GlcResult
from graveslai.solvers.arrays import TRACE, Array, Indices, Numbers, smallest
from graveslai.solvers.result import Bracket, Status

_MAX_ROWS = 30
_MAX_ALTERNATIVES = 10


def glc_table(result: GlcResult, model_class: ModelClass, model: Model) -> str:
    """The coefficient, the allocation, and the alternatives that force it."""
    pulls, certificate = result.allocation, result.certificate
    regret = np.where(model.optimal | (pulls <= TRACE), 0.0, pulls) * model.gaps
    shown = _largest(np.where(model.optimal, np.inf, regret + (pulls > 0)))
    rows = [(cell, model.gaps[cell], pulls[cell], regret[cell]) for cell in shown]
    parts = [
        _headline("Graves-Lai coefficient", result),
        _table(["decision", "gap", "pulls / log T", "regret / log T"], rows, len(pulls)),
    ]
    if len(certificate.weights):
        parts.append(_binding(model_class, model, certificate.alternatives, certificate.weights))
    return "\n\n".join(parts)


def aec_table(result: AecResult) -> str:
    """The coefficient, and the two distributions that attain it."""
    limit = f", n_max = {result.n_max:g}" if result.n_max < math.inf else ""
    scope = " on the cover" if result.on_cover else ""
    title = f"Allocation-Estimation Coefficient{scope} (epsilon = {result.epsilon:g}{limit})"
    rows = [
        (cell, result.lambda_[cell], result.omega[cell]) for cell in _largest(result.lambda_ + result.omega)
    ]
    covered = ", ".join(map(str, result.covered[:_MAX_ROWS])) + ", ..." * (len(result.covered) > _MAX_ROWS)
    return "\n\n".join(
        [
            _headline(title, result),
            _table(["decision", "lambda", "omega"], rows, len(result.omega)),
            f"Models that lambda covers: {covered or 'none'}",
        ]
    )


def allocation_table(result: AllocationResult, model_class: ModelClass, model: Model) -> str:
    """The pulls, what is left of them, and the alternatives and constraints that force them."""
    limits, pulls = result.constraints, np.array(result.pulls, float)
    shown, regret = _largest(np.where(model.optimal, np.inf, pulls * model.gaps)), pulls * model.gaps
    columns: dict[str, Any] = {"decision": range(len(pulls)), "gap": model.gaps, "pulls": result.pulls}
    if limits.made.any():
        columns |= {"made": limits.made.astype(int), "left to pull": result.remaining}
    rows = [[*(column[cell] for column in columns.values()), regret[cell]] for cell in shown]
    lines = [
        f"Regret of {sum(result.pulls):.15g} pulls: {result.regret:.8g} (none has less than {result.lower:.8g})",
        f"Information: at least {result.information:.6g}, where log T is {math.log(limits.horizon):.6g}",
    ]
    if result.fitted:
        lines.append(f"Planned for the model fitted to the data: {_fields(result.fitted)}")
    elif limits.made.any():
        lines.append(
            "Planned for the given model; the data count as pulls made. To fit a model to them, use --fit"
        )
    parts = ["\n".join(lines), _table([*columns, "regret"], rows, len(pulls))]
    if len(result.certificate.weights):
        parts.append(
            _binding(model_class, model, result.certificate.alternatives, result.certificate.weights)
        )
    if len(
        binding := smallest(
            np.where(np.abs(result.multipliers) > 1e-9 * model.gaps.max(), 0.0, np.inf), _MAX_ALTERNATIVES
        )
    ):
        parts.append(
            "Binding constraints: "
            + "; ".join(limits.name(row, result.multipliers[row] > 0) for row in binding)
        )
    return "\n\n".join(parts)


def run_table(result: RunResult) -> str:
    """Mean regret at each checkpoint, beside glc·log T."""
    runs = len(next(iter(result.regret.values())))
    rows = [
        (
            f"{stop:.6g}",
            result.glc * math.log(stop),
            *(_mean(regret[:, column]) for regret in result.regret.values()),
        )
        for column, stop in enumerate(result.checkpoints)
    ]
    title = (
        "Pseudo-regret of one run" if runs == 1 else f"Mean pseudo-regret of {runs} runs (+- standard error)"
    )
    lines = [title, "", _table(["T", "glc * log T", *result.regret], rows, len(rows))]
    if len(result.checkpoints) > 1:
        first, last = result.checkpoints[-2:]
        for name, regret in result.regret.items():
            slope = np.mean(regret[:, -1] - regret[:, -2]) / math.log1p((last - first) / first)
            ratio = f", {slope / result.glc:.2f} times glc" if 0 < result.glc < math.inf else ""
            lines.append(f"\n{name} adds {slope:.4g} per unit of log T from {first:.6g} to {last:.6g}{ratio}")
    lines += [
        f"{name} is outside its theorem: {'; '.join(why)}" for name, why in result.departures.items() if why
    ]
    return "\n".join(lines)


def _headline(title: str, result: Bracket) -> str:
    width = "" if result.status is Status.OPTIMAL else f", {result.width:.2%} wide"
    bracket = f"[{result.lower:.8g}, {result.upper:.8g}]"
    return f"{title}: {result.value:.8g}\n{result.status}: proved to lie in {bracket}{width}"


def _binding(model_class: ModelClass, model: Model, witnesses: Numbers, weights: Array) -> str:
    describe, chosen = model_class.alternatives(model).describe, smallest(-weights, _MAX_ALTERNATIVES)
    lines = [f"{weights[index] / weights.sum():7.1%}  {describe(witnesses[index])}" for index in chosen]
    more = [f"  and {len(weights) - len(chosen):,} more"] * (len(weights) > len(chosen))
    return "\n".join(["Binding alternatives, by weight:", *lines, *more])


def _fields(fields: Mapping[str, Any]) -> str:
    with np.printoptions(precision=4, threshold=12, linewidth=999):
        return ", ".join(f"{name} = {value}" for name, value in fields.items())


def _largest(importance: Array) -> Indices:
    """Every position, or in a long table the most important ones, in their own order."""
    if len(importance) <= _MAX_ROWS:
        return np.arange(len(importance))
    return np.sort(smallest(np.where(importance > 0, -importance, np.inf), _MAX_ROWS))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], total: int) -> str:
    cells = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["".join(cell.rjust(width + 2) for cell, width in zip(row, widths, strict=True)) for row in cells]
    hidden = total - len(cells) + 1
    return "\n".join(lines + [f"  and {hidden:,} more with less weight; --json lists all"] * (hidden > 0))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "0+" if 0 < value <= TRACE else f"{value:.6g}"
    return f"{value:.6g}" if isinstance(value, int) and value > 10**15 else str(value)


def _mean(values: Array) -> str:
    error = f" +- {values.std(ddof=1) / math.sqrt(len(values)):.2g}" if len(values) > 1 else ""
    return f"{values.mean():.6g}{error}"
