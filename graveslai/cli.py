"""The ``graveslai`` command."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from graveslai import documents, results, tables
from graveslai.algorithms.runs import ALGORITHMS, run
from graveslai.algorithms.simulation import RunTooLongError
from graveslai.constants import constants
from graveslai.logs import load_log
from graveslai.models import checks
from graveslai.models.checks import MAX_HORIZON, InputError, shown
from graveslai.problem import Problem, load
from graveslai.programs.aec import METHODS, aec
from graveslai.programs.allocation import allocate
from graveslai.programs.covers import make_cover
from graveslai.programs.export import aec_program, allocation_program, glc_program
from graveslai.programs.graves_lai import glc
from graveslai.programs.verification import Verdict, verify
from graveslai.results import write_program
from graveslai.solvers.result import SolverError

DOES_NOT_HOLD, BAD_INPUT, GAVE_UP, INTERRUPTED = 1, 2, 3, 130


class Output(NamedTuple):
    """What a command prints, with and without ``--json``, and its exit code."""

    document: Callable[[], Any]
    text: Callable[[], str]
    code: int = 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    options = vars(_parser().parse_args(arguments))
    command, path, as_json = options.pop("command"), options.pop("file"), options.pop("json", False)
    try:
        output = command(load(path), **options)
    except (InputError, RunTooLongError, SolverError) as error:
        message = str(error) if isinstance(error, documents.FileError) else f"{path}: {error}"
        print(f"graveslai: {_printable(message)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else GAVE_UP
    except KeyboardInterrupt:
        return INTERRUPTED
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(output.document(), allow_nan=False) if as_json else output.text(), flush=True)
    return int(output.code)


def _glc(problem: Problem, **options: Any) -> Output:
    model = problem.model_class.adopt(problem.model)
    result = glc(problem.model_class, model, **options)
    return Output(
        lambda: results.to_document(result), lambda: tables.glc_table(result, problem.model_class, model)
    )


def _aec(problem: Problem, **options: Any) -> Output:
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


def _constants(problem: Problem, **options: Any) -> Output:
    found = constants(problem, **options)
    document = {"format": "graveslai-constants", "version": results.VERSION, **found}
    return Output(lambda: documents.plain(document), lambda: tables.constants_table(found))


def _allocate(problem: Problem, **options: Any) -> Output:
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


def _export(problem: Problem, output: Path, force: bool = False, **options: Any) -> Output:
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
    return Output(lambda: {"program": program.name, "path": str(output), **size}, lambda: _printable(text))


def _run(problem: Problem, **options: Any) -> Output:
    result = run(problem.model_class, problem.model, **options)
    return Output(lambda: results.to_document(result), lambda: tables.run_table(result))


def _verify(problem: Problem, result: Path) -> Output:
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
    return Output(lambda: vars(verdict), lambda: _printable(text), 0 if verdict else DOES_NOT_HOLD)


def _report(problem: Problem, epsilon: float = 0.1, horizon: int = 10**100, **options: Any) -> Output:
    checkpoints = [10**power for power in (3, 6, 12, 25, 50) if 10**power < horizon]
    parts = {
        "glc": _glc(problem),
        "aec": _aec(problem, epsilon=epsilon),
        "run": _run(problem, **{"runs": 3, **options}, horizon=horizon, checkpoints=checkpoints),
    }
    return Output(
        lambda: {name: part.document() for name, part in parts.items()},
        lambda: "\n\n\n".join(part.text() for part in parts.values()),
    )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {_printable(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="graveslai", description="Instance-optimal decision making, with certificates.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(handler: Callable[..., Output], summary: str) -> Callable[..., object]:
        # Options that are left out stay out, so the Python functions' defaults are the only ones.
        name = handler.__name__.lstrip("_")
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        command.set_defaults(command=handler)
        command.add_argument("file", type=Path, help="a problem file, JSON or TOML")
        command.add_argument(
            "--json", action="store_true", help="print one JSON object in place of the table"
        )
        return command.add_argument

    def effort(option: Callable[..., object]) -> None:
        option("--tolerance", type=float, help="relative width at which the bracket is optimal (1e-6)")
        option("--time-limit", type=float, metavar="SECONDS", help="stop with the bracket reached")

    def repetition(option: Callable[..., object]) -> None:
        option("--runs", type=int, metavar="N", help="how many runs")
        option("--seed", type=int, help="fixes every draw (0)")

    option = add(_report, "glc, the AEC and the regret of AE2, all at once")
    option("--epsilon", type=float, help="the AEC's tolerance (0.1)")
    option("--horizon", type=_rounds, metavar="T", help="rounds in a run (1e100)")
    repetition(option)

    option = add(_glc, "the Graves-Lai coefficient and its allocation")
    option("--method", help="auto, cutting-planes, or socp for a linear class (auto)")
    effort(option)

    option = add(_aec, "the Allocation-Estimation Coefficient")
    option("--epsilon", type=float, required=True, help="how far from optimal an allocation may be")
    option("--n-max", type=float, metavar="N", help="the greatest mass of an allocation (no limit)")
    option("--divergence", help="kl or hellinger (kl)")
    option("--hull", action="store_true", help="mix the models under the weights into one reference")
    option("--least-gap", type=float, metavar="GAP", help="skip the models whose least gap is smaller")
    option("--same-optimum", action="store_true", help="keep to the models that agree at the optimum")
    option("--rho", type=float, help="the resolution wanted of a built cover (1)")
    option("--max-size", type=int, metavar="N", help="the most models in a built cover (64)")
    option("--radius", type=float, help="how far a capped cover reaches in each coordinate")
    option("--method", help=f"{' or '.join(METHODS)} ({METHODS[0]})")
    option("--solver", help="the Pyomo solver for the MILP (highs)")
    effort(option)

    option = add(
        _constants, "the worst-case AEC, uniform exploration, information content, n_max and burn-in"
    )
    option("--epsilon", type=float, required=True, help="the tolerance of each")
    option(
        "--n-max", type=float, metavar="N", help="the greatest mass of an allocation, which the burn-in needs"
    )
    option("--time-limit", type=float, metavar="SECONDS", help="for each search (30)")

    option = add(_allocate, "whole numbers of pulls for a horizon")
    option("--horizon", type=_rounds, required=True, metavar="T", help="the information needed is log T")
    option("--data", type=Path, metavar="LOG.csv", help="pulls already made: decision and reward columns")
    option("--fit", action="store_true", help="plan for a model fitted to the data, not the file's")
    option("--budget", type=_rounds, metavar="N", help="the most pulls in all (the horizon)")
    option(
        "--least", type=_numbers, metavar="N[,N...]", help="the fewest pulls of every decision, or of each"
    )
    option("--most", type=_numbers, metavar="N[,N...]", help="the most pulls of every decision, or of each")
    option("--time-limit", type=float, metavar="SECONDS", help="settle for the best allocation found")

    option = add(_export, "write the Graves-Lai LP, or one of the MILPs, as an LP or MPS file")
    option("output", type=Path, help="a name that ends in .lp or .mps")
    option("--epsilon", type=float, help="write the AEC's MILP for this tolerance")
    option("--n-max", type=float, metavar="N", help="the AEC's greatest mass, which its MILP needs")
    option("--horizon", type=_rounds, metavar="T", help="write the MILP of allocate for this horizon")
    option("--force", action="store_true", help="replace the output if it exists")

    option = add(_verify, "recheck a saved result, with no solver")
    option("result", type=Path, help="what glc, aec or allocate printed with --json")

    option = add(_run, "simulate algorithms and measure their regret")
    option("--algorithm", action="append", dest="algorithms", metavar="NAME", help=", ".join(ALGORITHMS))
    option("--horizon", type=_rounds, required=True, metavar="T", help="rounds in a run, up to 1e300")
    option("--checkpoints", type=_list_of_rounds, metavar="T1,T2,...", help="other rounds to measure at")
    repetition(option)
    option("--epsilon", type=float, help="the optimality tolerance (0.25 for ae2, 0.5 for ae2-star)")
    option("--q", type=float, help="the chance of playing lambda when exploring (the theorem's)")
    option("--n-max", type=float, metavar="N", help="the greatest mass of an allocation (the theorem's)")
    option("--staleness", type=float, help="how far from optimal a stored plan may drift, as a factor (2)")
    option("--least-gap", type=float, metavar="GAP", help="ae2 needs one on an infinite class")
    option("--n0", type=float, help="the factor in ae2-star's schedule for n")
    option("--a0", type=float, help="the factor in ae2-star's schedule for the AEC")
    option("--trace", action="store_true", help="with --json, add every explore round and epoch")
    option("--max-played", type=_rounds, metavar="N", help="give up after so many unskipped rounds (1e6)")
    return parser


def _rounds(text: str) -> int:
    with contextlib.suppress(InvalidOperation):
        if 1 <= (value := Decimal(text)) <= MAX_HORIZON and value == int(value):
            return int(value)
    raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 1e300, got {shown(text)}")


def _list_of_rounds(text: str) -> list[int]:
    return [_rounds(part) for part in text.split(",")]


def _numbers(text: str) -> float | list[float]:
    try:
        return [float(part) for part in text.split(",")] if "," in text else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number or a list of numbers, got {shown(text)}"
        ) from None


def _printable(text: str) -> str:
    """`text` with control characters escaped, since it may quote a user's file."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
