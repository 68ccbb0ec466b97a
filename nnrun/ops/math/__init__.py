"""Arithmetic, logic, reductions, matrices and signals."""
