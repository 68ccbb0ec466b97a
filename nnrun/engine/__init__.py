"""Fusion, planning, memory and execution."""

from nnrun.engine.runtime.engine import Engine, Prepared, Settings, prepared_for
from nnrun.engine.runtime.program import Program
