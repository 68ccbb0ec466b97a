"""Fusion, planning, memory and execution."""

from nnrun.engine.engine import Engine, Prepared, Settings, prepared_for
from nnrun.engine.program import Program
