"""Problem files: a model class, a model in it, and what the AEC ranges over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from graveslai import documents
from graveslai.models import checks
from graveslai.models.base import Model, ModelClass
from graveslai.models.checks import InputError
from graveslai.models.contextual_linear import ContextualLinear
from graveslai.models.data import Data
from graveslai.models.finite import Finite
from graveslai.models.finite_mdp import FiniteContextual, FiniteMdp
from graveslai.models.generalized_linear import GeneralizedLinear
from graveslai.models.informative_arm import InformativeArm
from graveslai.models.known_dynamics import KnownDynamicsMdp
from graveslai.models.linear import Linear
from graveslai.models.lipschitz import Lipschitz
from graveslai.models.semi_bandit import SemiBandit
from graveslai.models.tabular import TabularMdp
from graveslai.models.unimodal import Unimodal
from graveslai.models.unstructured import Unstructured
from graveslai.programs.references import checked_cover, checked_weights
from graveslai.solvers.arrays import Array

VERSION = 1
KINDS: dict[str, Callable[..., ModelClass]] = {
    "finite": Finite,
    "unstructured": Unstructured,
    "lipschitz": Lipschitz,
    "unimodal": Unimodal,
    "informative-arm": InformativeArm,
    "linear": Linear,
    "generalized-linear": GeneralizedLinear,
    "semi-bandit": SemiBandit,
    "contextual-linear": ContextualLinear,
    "finite-contextual": FiniteContextual,
    "tabular-mdp": TabularMdp,
    "known-dynamics-mdp": KnownDynamicsMdp,
    "finite-mdp": FiniteMdp,
}


@dataclass(frozen=True, eq=False)
class Problem:
    """The contents of a problem file. What the file leaves out is None."""

    model_class: ModelClass
    model: Model | None = None
    cover: tuple[Model, ...] | None = None
    weights: Array | None = None
    reference: Mapping[str, Any] | None = None
    data: Data | None = None
    constraints: Mapping[str, Any] = field(default_factory=dict)


def load(path: str | PathLike[str]) -> Problem:
    """Read a JSON or TOML problem file. Raises `InputError` with the file, the field and the cause."""
    with documents.named(Path(path)):
        return _problem(documents.read(Path(path)))


def _problem(document: object) -> Problem:
    fields = checks.keyed(
        "", document, ["class"], ["model", "cover", "weights", "reference", "data", "constraints", "version"]
    )
    if fields.get("version", VERSION) != VERSION:
        raise InputError(
            "version", f"this release reads version {VERSION}, got {checks.shown(fields['version'])}"
        )
    with checks.inside("class"):
        model_class = _model_class(fields["class"])
    model = cover = weights = None
    if "model" in fields:
        with checks.inside("model"):
            model = checks.built(model_class.model, fields["model"])
    if "cover" in fields:
        listed = checked_cover(model_class, fields["cover"])
        cover = tuple(listed[index] for index in range(len(listed)))
    if "weights" in fields:
        weights = checked_weights(fields["weights"], len(cover or checked_cover(model_class, None)))
    with checks.inside("data"):
        data = checks.built(Data, fields["data"]) if "data" in fields else None
    constraints = checks.keyed(
        "constraints", fields.get("constraints", {}), [], ["budget", "least", "most", "linear"]
    )
    return Problem(model_class, model, cover, weights, fields.get("reference"), data, constraints)


def _model_class(document: object) -> ModelClass:
    if not isinstance(document, Mapping):
        raise InputError("", f"expected a table with a kind, got {checks.shown(document)}")
    fields = checks.keyed("", document, ["kind"], [key.strip().lower() for key in document])
    return checks.built(KINDS[checks.choice("kind", fields.pop("kind"), KINDS)], fields)
