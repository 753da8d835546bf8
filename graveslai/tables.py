"""Results as text for a terminal."""

import math
import textwrap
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

_AXES = {1: ["decision"], 2: ["context", "action"], 3: ["step", "state", "action"]}
_MAX_ROWS = 30
_MAX_ALTERNATIVES = 10


def glc_table(result: GlcResult, model_class: ModelClass, model: Model) -> str:
    """The coefficient, the allocation, and the alternatives that force it."""
    pulls, certificate = result.allocation.ravel(), result.certificate
    regret = np.where((model.gaps > 0) & (pulls > TRACE), pulls, 0.0) * model.gaps
    shown = _largest(np.where(model.optimal, np.inf if model.cone.is_listed else 0.0, regret + (pulls > 0)))
    rows = [(*_place(cell, model.shape), model.gaps[cell], pulls[cell], regret[cell]) for cell in shown]
    header = [
        *_AXES[len(model.shape)],
        "gap",
        f"{'pulls' if model.cone.is_listed else 'visits'} / log T",
        "regret / log T",
    ]
    parts = [_headline("Graves-Lai coefficient", result), _table(header, rows, len(pulls))]
    if result.has_few_policies:
        weights, policies = zip(*result.policies or (), strict=True)
        parts.append(_policy_table(policies, {"episodes / log T": weights}))
    if len(certificate.weights):
        parts.append(_binding(model_class, model, certificate.alternatives, certificate.weights))
    return "\n\n".join(parts)


def aec_table(result: AecResult) -> str:
    """The coefficient, and the two distributions that attain it."""
    limit = f", n_max = {result.n_max:g}" if result.n_max < math.inf else ""
    scope = (
        f" on a cover of {len(result.cover):,} models" if result.cover else " on the cover" * result.on_cover
    )
    limit += "".join(
        f", {name} = {value}" for name, value in vars(result.question).items() if value and value != "kl"
    )
    title = f"Allocation-Estimation Coefficient{scope} (epsilon = {result.epsilon:g}{limit})"
    lambda_, omega, shape = result.lambda_.ravel(), result.omega.ravel(), result.omega.shape
    if result.policies:
        table = _policy_table(result.policies, {"lambda": lambda_, "omega": omega})
    else:
        rows = [(*_place(cell, shape), lambda_[cell], omega[cell]) for cell in _largest(lambda_ + omega)]
        table = _table([*_AXES[len(shape)], "lambda", "omega"], rows, len(omega))
    covered = ", ".join(map(str, result.covered[:_MAX_ROWS])) + ", ..." * (len(result.covered) > _MAX_ROWS)
    return "\n\n".join(
        [
            _headline(title, result),
            table,
            f"Models that lambda covers: {covered or 'none'}",
            *([f"Resolution of the cover: {_fields(result.resolution)}"] if result.resolution else []),
        ]
    )


def allocation_table(result: AllocationResult, model_class: ModelClass, model: Model) -> str:
    """The pulls, what is left of them, and the alternatives and constraints that force them."""
    limits = result.constraints
    if result.policies:
        table = _policy_table(result.policies, {"episodes": result.pulls})
    else:
        regret = np.array(result.pulls, float) * model.gaps
        columns: dict[str, Any] = {"decision": range(len(regret)), "gap": model.gaps, "pulls": result.pulls}
        if limits.made.any():
            columns |= {"made": limits.made.astype(int), "left to pull": result.remaining}
        shown = _largest(np.where(model.optimal, np.inf, regret))
        rows = [[*(column[cell] for column in columns.values()), regret[cell]] for cell in shown]
        table = _table([*columns, "regret"], rows, len(regret))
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
    parts = ["\n".join(lines), table]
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


def constants_table(constants: Mapping[str, Mapping[str, Any]]) -> str:
    """One line for each constant."""
    lines = []
    for name, fields in constants.items():
        shown = {key: value for key, value in fields.items() if key not in ("weights", "omega")}
        lines.append(
            f"{name}: "
            + (f"unavailable ({fields['unavailable']})" if "unavailable" in fields else _fields(shown))
        )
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


def _place(cell: np.intp, shape: tuple[int, ...]) -> tuple[np.intp, ...]:
    return np.unravel_index(cell, shape)


def _policy_table(policies: Sequence[Any], columns: Mapping[str, Any]) -> str:
    """One policy a row, as its action in each state, step after step."""
    rows = []
    for index in _largest(np.array(list(columns.values()), float).sum(axis=0)):
        text = " | ".join(" ".join(map(str, actions)) for actions in policies[index])
        rows.append(
            [*(column[index] for column in columns.values()), textwrap.shorten(text, 80, placeholder=" ...")]
        )
    return _table([*columns, "policy: actions by state | next step ..."], rows, len(policies))


def _fields(fields: Mapping[str, Any]) -> str:
    with np.printoptions(precision=4, threshold=12, linewidth=999):
        return ", ".join(f"{name} = {_cell(value)}" for name, value in fields.items())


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
