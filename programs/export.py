"""The programs as data, to turn into a Pyomo model or write as an LP or MPS file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graveslai.models.base import ModelClass
from graveslai.programs.aec_milp import epigraph_program
from graveslai.programs.allocation import offline_program
from graveslai.programs.graves_lai import covering_of, solve_glc
from graveslai.programs.pool import playable
from graveslai.programs.references import Question, checked_cover, checked_reference, default_cover
from graveslai.programs.regions import Regions, checked_accuracy
from graveslai.solvers.linear_program import LinearProgram
from graveslai.solvers.result import TOLERANCE

_MAX_ENTRIES = 2**21


def glc_program(model_class: ModelClass, model: object) -> LinearProgram:
    """The Graves-Lai LP, with the variables `eta` and one row of `rule_out` for each confusing alternative.

    Optimal decisions are fixed at 0, which stands for infinitely many pulls. Of infinitely many alternatives,
    or more than two million entries hold, it has the closest ones. Its minimum is still glc, but after you
    add constraints it is only a lower bound.

    >>> import graveslai as gl
    >>> lp = gl.to_pyomo(gl.glc_program(gl.Unstructured(), [1.0, 0.0]))
    >>> print(lp.objective.expr, "|", lp.rule_out[0].expr)
    eta[1] | 1.0  <=  0.5*eta[1]
    """
    adopted = model_class.adopt(model)
    alternatives = model_class.alternatives(adopted)
    result = solve_glc(alternatives, adopted, TOLERANCE)
    rows = alternatives.closest(result.allocation, _MAX_ENTRIES // len(adopted.gaps)).rows
    if len(result.certificate.weights):
        rows = np.concatenate([alternatives.divergences(result.certificate.alternatives), rows])
    rows = np.unique(rows[np.isfinite(rows).all(axis=1)], axis=0)[::-1]
    return covering_of(adopted).program(rows, "graves_lai", "eta")


def aec_program(
    model_class: ModelClass,
    model: object = None,
    *,
    epsilon: float,
    n_max: float | None = None,
    weights: ArrayLike | None = None,
    cover: Sequence[object] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> LinearProgram:
    """The epigraph MILP, whose minimum is ``-1/aec``. The arguments are those of `aec`, and `n_max` is needed."""
    model_class, models = playable(
        model_class, checked_cover(model_class, default_cover(model_class, model, cover))
    )
    table = Question().table(models, checked_reference(model_class, models, model, weights, reference))
    return epigraph_program(Regions(model_class, models, *checked_accuracy(epsilon, n_max)), table)


def allocation_program(model_class: ModelClass, model: object = None, **request: Any) -> LinearProgram:
    """The MILP in whole `pulls`, with the alternatives that `allocate` generates. It takes the same arguments."""
    program = offline_program(model_class, model, **request)
    program.solve()
    return program.program(program.target, integer=True)
