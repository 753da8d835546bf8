"""Formulations: the Graves-Lai program, ε-optimality, the AEC, and the certificates of each."""

# Faster formulations register themselves on import.
from graveslai.programs import design as design
from graveslai.programs import item_socp as item_socp
from graveslai.programs import lipschitz as lipschitz
from graveslai.programs import nonconvex as nonconvex
from graveslai.programs import separable as separable
from graveslai.programs import socp as socp
from graveslai.programs import tabular as tabular
