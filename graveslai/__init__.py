"""Instance-optimal decision making: Graves-Lai and Allocation-Estimation coefficients, and AE²."""

from graveslai.algorithms.ae2 import AE2
from graveslai.algorithms.agent import Agent
from graveslai.algorithms.runs import RunResult, run
from graveslai.algorithms.simulation import RunTooLongError, Trajectory, simulate
from graveslai.algorithms.tempered_aggregation import TemperedAggregation
from graveslai.models.base import Alternatives, Model, ModelClass
from graveslai.models.checks import InputError
from graveslai.models.convex import Convex
from graveslai.models.custom import Custom
from graveslai.models.finite import Finite
from graveslai.models.generalized_linear import GeneralizedLinear
from graveslai.models.informative_arm import InformativeArm
from graveslai.models.linear import Linear
from graveslai.models.lipschitz import Lipschitz
from graveslai.models.unimodal import Unimodal
from graveslai.models.unstructured import Unstructured
from graveslai.problem import Problem, load
from graveslai.programs.aec import AecResult, aec
from graveslai.programs.graves_lai import GlcResult, glc
from graveslai.programs.regions import is_epsilon_optimal
from graveslai.programs.socp import glc_socp
from graveslai.programs.verification import Verdict, verify
from graveslai.results import load_result, save_result
from graveslai.solvers.result import SolverError, Status

__all__ = [
    "AE2",
    "AecResult",
    "Agent",
    "Alternatives",
    "Convex",
    "Custom",
    "Finite",
    "GeneralizedLinear",
    "GlcResult",
    "InformativeArm",
    "InputError",
    "Linear",
    "Lipschitz",
    "Model",
    "ModelClass",
    "Problem",
    "RunResult",
    "RunTooLongError",
    "SolverError",
    "Status",
    "TemperedAggregation",
    "Trajectory",
    "Unimodal",
    "Unstructured",
    "Verdict",
    "aec",
    "glc",
    "glc_socp",
    "is_epsilon_optimal",
    "load",
    "load_result",
    "run",
    "save_result",
    "simulate",
    "verify",
]
