"""The ``graveslai`` command: its options, messages and exit codes."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NoReturn

from graveslai import commands, documents
from graveslai.algorithms.runs import ALGORITHMS
from graveslai.algorithms.simulation import RunTooLongError
from graveslai.models.checks import MAX_HORIZON, InputError, shown
from graveslai.problem import load
from graveslai.programs.aec import METHODS
from graveslai.solvers.result import SolverError

BAD_INPUT, GAVE_UP, INTERRUPTED = 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    options = vars(_parser().parse_args(arguments))
    command, path, as_json = options.pop("command"), options.pop("file"), options.pop("json", False)
    try:
        output = command(load(path), **options)
    except (InputError, RunTooLongError, SolverError) as error:
        message = str(error) if isinstance(error, documents.FileError) else f"{path}: {error}"
        print(f"graveslai: {commands.printable(message)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else GAVE_UP
    except KeyboardInterrupt:
        return INTERRUPTED
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(output.document(), allow_nan=False) if as_json else output.text(), flush=True)
    return int(output.code)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {commands.printable(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="graveslai", description="Instance-optimal decision making, with certificates.")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(handler: Callable[..., commands.Output], summary: str) -> Callable[..., object]:
        # Options that are left out stay out, so the Python functions' defaults are the only ones.
        name = handler.__name__.removesuffix("_command")
        command = choices.add_parser(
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

    option = add(commands.report_command, "glc, the AEC and the regret of AE2, all at once")
    option("--epsilon", type=float, help="the AEC's tolerance (0.1)")
    option("--horizon", type=_rounds, metavar="T", help="rounds in a run (1e100)")
    repetition(option)

    option = add(commands.glc_command, "the Graves-Lai coefficient and its allocation")
    option("--method", help="auto, cutting-planes, or socp for a linear class (auto)")
    effort(option)

    option = add(commands.aec_command, "the Allocation-Estimation Coefficient")
    option("--epsilon", type=float, required=True, help="how far from optimal an allocation may be")
    option("--n-max", type=float, metavar="N", help="the greatest mass of an allocation (no limit)")
    option("--divergence", help="kl or hellinger (kl)")
    option("--hull", action="store_true", help="mix the models under the weights into one reference")
    option("--least-gap", type=float, metavar="GAP", help="skip the models whose least gap is smaller")
    option("--same-optimum", action="store_true", help="keep to the models that agree at the optimum")
    option("--rho", type=float, help="the resolution wanted of a built cover (1)")
    option("--max-size", type=_rounds, metavar="N", help="the most models in a built cover (64)")
    option("--radius", type=float, help="how far a capped cover reaches in each coordinate")
    option("--method", help=f"{' or '.join(METHODS)} ({METHODS[0]})")
    option("--solver", help="the Pyomo solver for the MILP (highs)")
    effort(option)

    option = add(
        commands.constants_command,
        "the worst-case AEC, uniform exploration, information content, n_max and burn-in",
    )
    option("--epsilon", type=float, required=True, help="the tolerance of each")
    option(
        "--n-max", type=float, metavar="N", help="the greatest mass of an allocation, which the burn-in needs"
    )
    option("--regularity", type=float, metavar="L", help="the constant of Definition D.1, where it is needed")
    option("--time-limit", type=float, metavar="SECONDS", help="for each search (30)")

    option = add(commands.allocate_command, "whole numbers of pulls for a horizon")
    option("--horizon", type=_rounds, required=True, metavar="T", help="the information needed is log T")
    option("--data", type=Path, metavar="LOG.csv", help="pulls already made: decision and reward columns")
    option("--fit", action="store_true", help="plan for a model fitted to the data, not the file's")
    option("--budget", type=_rounds, metavar="N", help="the most pulls in all (the horizon)")
    option(
        "--least", type=_numbers, metavar="N[,N...]", help="the fewest pulls of every decision, or of each"
    )
    option("--most", type=_numbers, metavar="N[,N...]", help="the most pulls of every decision, or of each")
    option("--time-limit", type=float, metavar="SECONDS", help="settle for the best allocation found")

    option = add(
        commands.export_command, "write the Graves-Lai LP, or one of the MILPs, as an LP or MPS file"
    )
    option("output", type=Path, help="a name that ends in .lp or .mps")
    option("--epsilon", type=float, help="write the AEC's MILP for this tolerance")
    option("--n-max", type=float, metavar="N", help="the AEC's greatest mass, which its MILP needs")
    option("--horizon", type=_rounds, metavar="T", help="write the MILP of allocate for this horizon")
    option("--force", action="store_true", help="replace the output if it exists")

    option = add(commands.verify_command, "recheck a saved result, with no solver")
    option("result", type=Path, help="what glc, aec or allocate printed with --json")

    option = add(commands.run_command, "simulate algorithms and measure their regret")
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
