"""Fusion, planning, memory and execution."""

from nnrun.engine.engine import Engine, Settings
from nnrun.engine.program import Program
