"""Results as JSON documents, with a versioned format."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from graveslai import documents
from graveslai.algorithms.runs import RunResult
from graveslai.models import checks
from graveslai.models.checks import InputError
from graveslai.programs.aec import AecCertificate, AecResult
from graveslai.programs.graves_lai import Certificate, GlcResult
from graveslai.programs.sharing import Demand, Incompatible
from graveslai.solvers.arrays import Array, Indices
from graveslai.solvers.branching import Bound, Node, Split
from graveslai.solvers.result import Bracket, Status

VERSION = 1
Result = GlcResult | AecResult | RunResult

_BRACKET = ["value", "lower", "upper", "status", "tolerance"]
_MAX_INDEX = 2**62


def to_document(result: Result) -> dict[str, Any]:
    """What ``--json`` prints."""
    if isinstance(result, GlcResult):
        kind, fields = "glc", _glc_fields(result)
    elif isinstance(result, AecResult):
        kind, fields = "aec", _aec_fields(result)
    else:
        kind, fields = "run", asdict(result)
    return dict(documents.plain({"format": f"graveslai-{kind}", "version": VERSION, **fields}))


def save_result(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result as JSON."""
    with documents.replacing(Path(path)) as scratch:
        scratch.write_text(json.dumps(to_document(result)) + "\n", encoding="utf-8")


def load_result(path: str | os.PathLike[str]) -> GlcResult | AecResult:
    """Read a saved result of `glc` or `aec`. Use `verify` to learn whether it holds."""
    with documents.named(Path(path)):
        return from_document(read_document(Path(path)))


def read_document(path: Path) -> Mapping[str, Any]:
    """A file that claims to be a result that this release can check."""
    document = documents.read(path)
    if not isinstance(document, dict) or document.get("format") not in ("graveslai-glc", "graveslai-aec"):
        raise InputError(
            "format", "expected a result written by graveslai glc --json or graveslai aec --json"
        )
    if document.get("version") != VERSION:
        raise InputError(
            "version", f"this release reads version {VERSION}, got {checks.shown(document.get('version'))}"
        )
    return document


def from_document(document: Mapping[str, Any]) -> GlcResult | AecResult:
    """The inverse of `to_document`."""
    fields = {key: value for key, value in document.items() if key not in ("format", "version")}
    return _glc_result(fields) if document["format"] == "graveslai-glc" else _aec_result(fields)


def _bracket_fields(result: GlcResult | AecResult) -> dict[str, Any]:
    return {name: getattr(result, name) for name in _BRACKET}


def _bracket(fields: Mapping[str, Any]) -> Bracket:
    value, lower, upper = (float(_numbers(name, fields[name])) for name in ("value", "lower", "upper"))
    if value != upper:
        raise InputError("value", f"is {value!r}, but the upper end is {upper!r}")
    return Bracket(
        lower, upper, Status(checks.choice("status", fields["status"], [each.value for each in Status]))
    )


def _glc_fields(result: GlcResult) -> dict[str, Any]:
    return {
        **_bracket_fields(result),
        "allocation": result.allocation,
        "certificate": vars(result.certificate),
    }


def _glc_result(document: object) -> GlcResult:
    fields = checks.keyed("", document, [*_BRACKET, "allocation", "certificate"])
    with checks.inside("certificate"):
        proof = checks.keyed("", fields["certificate"], ["alternatives", "weights"])
        certificate = Certificate(
            checks.array("alternatives", proof["alternatives"], "alternative", "entry", empty=True),
            _numbers("weights", proof["weights"], "alternative"),
        )
    allocation = _numbers("allocation", fields["allocation"], "decision")
    return GlcResult(
        **vars(_bracket(fields)),
        allocation=allocation,
        certificate=certificate,
        tolerance=fields["tolerance"],
    )


def _aec_fields(result: AecResult) -> dict[str, Any]:
    return {
        **_bracket_fields(result),
        "epsilon": result.epsilon,
        "n_max": result.n_max,
        "on_cover": result.on_cover,
        "lambda": result.lambda_,
        "omega": result.omega,
        "covered": result.covered,
        "certificate": {
            "glc": [{"model": index, **_glc_fields(glc)} for index, glc in result.certificate.glc.items()],
            "tree": [_node_fields(node) for node in result.certificate.tree],
        },
    }


def _aec_result(document: object) -> AecResult:
    names = ["epsilon", "n_max", "on_cover", "lambda", "omega", "covered", "certificate"]
    fields = checks.keyed("", document, [*_BRACKET, *names])
    with checks.inside("certificate"):
        proof = checks.keyed("", fields["certificate"], ["glc", "tree"])
        with checks.inside("glc"):
            coefficients = {
                _index(entry.get("model")): _glc_result({key: entry[key] for key in entry if key != "model"})
                for entry in _tables(proof["glc"])
            }
        with checks.inside("tree"):
            tree = [_node(entry) for entry in _tables(proof["tree"])]
    return AecResult(
        **vars(_bracket(fields)),
        lambda_=_numbers("lambda", fields["lambda"], "decision"),
        omega=_numbers("omega", fields["omega"], "decision"),
        covered=_indices("covered", fields["covered"]),
        certificate=AecCertificate(coefficients, tree),
        on_cover=fields["on_cover"],
        epsilon=fields["epsilon"],
        n_max=float(_numbers("n_max", fields["n_max"])),
        tolerance=fields["tolerance"],
    )


def _node_fields(node: Node) -> dict[str, Any]:
    if isinstance(node, Split):
        return {"split": node.row}
    if isinstance(node, Bound):
        return {"bound": node.rows, "weights": node.weights}
    assert isinstance(node, Incompatible)
    return {"conflict": sorted(node.rows), "demands": [demand._asdict() for demand in node.demands]}


def _node(document: Mapping[str, Any]) -> Node:
    if "split" in document:
        return Split(_index(checks.keyed("", document, ["split"])["split"]))
    if "bound" in document:
        fields = checks.keyed("", document, ["bound", "weights"])
        return Bound(_indices("bound", fields["bound"]), _numbers("weights", fields["weights"], "model"))
    fields = checks.keyed("", document, ["conflict", "demands"])
    demands = [checks.keyed("demands", entry, Demand._fields) for entry in _tables(fields["demands"])]
    return Incompatible(
        frozenset(_indices("conflict", fields["conflict"]).tolist()),
        tuple(
            Demand(
                _index(each["model"]),
                checks.array("witness", each["witness"], "entry"),
                *(checks.number(name, each[name], 0, np.inf, "[)") for name in ("information", "regret")),
            )
            for each in demands
        ),
    )


def _numbers(field: str, value: object, *axes: str) -> Array:
    return checks.array(field, value, *axes, infinite=True, empty=bool(axes))


def _index(value: object) -> int:
    return checks.whole("model", value, 0, _MAX_INDEX)


def _indices(field: str, value: object) -> Indices:
    return checks.indices(field, _numbers(field, value, "model"), _MAX_INDEX)


def _tables(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise InputError("", f"expected a list of tables, got {checks.shown(value)}")
    return value
