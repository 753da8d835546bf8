"""What each command does with a problem, and what it prints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from graveslai import documents, results, tables
from graveslai.algorithms.runs import run
from graveslai.algorithms.simulation import RunTooLongError
from graveslai.constants import constants
from graveslai.logs import load_log
from graveslai.models import checks
from graveslai.models.checks import InputError
from graveslai.problem import Problem
from graveslai.programs.aec import aec
from graveslai.programs.allocation import allocate
from graveslai.programs.covers import make_cover
from graveslai.programs.export import aec_program, allocation_program, glc_program
from graveslai.programs.graves_lai import glc
from graveslai.programs.verification import Verdict, verify
from graveslai.results import write_program

DOES_NOT_HOLD = 1


class Output(NamedTuple):
    """What a command prints, with and without ``--json``, and its exit code."""

    document: Callable[[], Any]
    text: Callable[[], str]
    code: int = 0


def glc_command(problem: Problem, **options: Any) -> Output:
    model = problem.model_class.adopt(problem.model)
    result = glc(problem.model_class, model, **options)
    return Output(
        lambda: results.to_document(result), lambda: tables.glc_table(result, problem.model_class, model)
    )


def aec_command(problem: Problem, **options: Any) -> Output:
    cover: Any = problem.cover
    if fineness := {name: options.pop(name) for name in ("rho", "max_size", "radius") if name in options}:
        if cover is not None or problem.model_class.members() is not None:
            raise InputError(
                next(iter(fineness)), "is for building a cover, and this problem has its models listed"
            )
        cover = make_cover(problem.model_class, problem.model, **fineness)
    result = aec(problem.model_class, problem.model, **_references(problem) | {"cover": cover}, **options)
    return Output(lambda: results.to_document(result), lambda: tables.aec_table(result))


def _references(problem: Problem) -> dict[str, Any]:
    return {"weights": problem.weights, "cover": problem.cover, "reference": problem.reference}


def constants_command(problem: Problem, **options: Any) -> Output:
    found = constants(problem, **options)
    document = {"format": "graveslai-constants", "version": results.VERSION, **found}
    return Output(lambda: documents.plain(document), lambda: tables.constants_table(found))


def allocate_command(problem: Problem, **options: Any) -> Output:
    model, request = _request(problem, **options)
    result = allocate(problem.model_class, model, **request)
    planned = problem.model_class.adopt(result.fitted or model)
    return Output(
        lambda: results.to_document(result),
        lambda: tables.allocation_table(result, problem.model_class, planned),
    )


def _request(
    problem: Problem, data: Path | None = None, fit: bool = False, **options: Any
) -> tuple[object, dict[str, Any]]:
    """The model and the other arguments of `allocate`. Options override the file."""
    size = None if problem.model is None else len(problem.model.gaps)
    gathered = problem.data if data is None else load_log(data, problem.model_class, size)
    if fit and gathered is None:
        raise InputError("data", "is missing, so there is nothing to fit")
    return None if fit else problem.model, {**problem.constraints, **options, "data": gathered}


def export_command(problem: Problem, output: Path, force: bool = False, **options: Any) -> Output:
    if output.exists() and not force:
        raise documents.FileError(str(output), "exists already; add --force to replace it")
    if options.keys() & {"epsilon", "n_max"}:
        checks.keyed("options", options, ["epsilon"], ["n_max"])
        program = aec_program(problem.model_class, problem.model, **_references(problem), **options)
    elif options:
        model, request = _request(problem, **options)
        program = allocation_program(problem.model_class, model, **request)
    else:
        program = glc_program(problem.model_class, problem.model)
    write_program(program, output)
    size = {"variables": len(program.columns("cost")), "constraints": program.rows.size}
    text = f"Wrote {output}: " + ", ".join(f"{count:,} {name}" for name, count in size.items())
    return Output(lambda: {"program": program.name, "path": str(output), **size}, lambda: printable(text))


def run_command(problem: Problem, **options: Any) -> Output:
    result = run(problem.model_class, problem.model, **options)
    return Output(lambda: results.to_document(result), lambda: tables.run_table(result))


def verify_command(problem: Problem, result: Path) -> Output:
    with documents.named(result):
        document = results.read_document(result)
    try:
        stated = results.from_document(document)
    except InputError as damage:
        verdict = Verdict(False, str(damage))
    else:
        verdict = verify(
            problem.model_class,
            problem.model,
            stated,
            constraints=problem.constraints,
            **_references(problem),
        )
    text = "valid: both ends of the bracket are proved" if verdict else f"not valid: {verdict.reason}"
    return Output(lambda: vars(verdict), lambda: printable(text), 0 if verdict else DOES_NOT_HOLD)


def report_command(problem: Problem, epsilon: float = 0.1, horizon: int = 10**100, **options: Any) -> Output:
    checkpoints = [10**power for power in (3, 6, 12, 25, 50) if 10**power < horizon]
    parts = {"glc": glc_command(problem), "aec": aec_command(problem, epsilon=epsilon)}
    try:
        parts["run"] = run_command(
            problem, **{"runs": 3, **options}, horizon=horizon, checkpoints=checkpoints
        )
    except (InputError, RunTooLongError) as error:  # the coefficients are still worth showing
        reason = str(error)
        parts["run"] = Output(lambda: {"unavailable": reason}, lambda: f"No run: {printable(reason)}")
    return Output(
        lambda: {name: part.document() for name, part in parts.items()},
        lambda: "\n\n\n".join(part.text() for part in parts.values()),
    )


def printable(text: str) -> str:
    """`text` with control characters escaped, since it may quote a user's file."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
