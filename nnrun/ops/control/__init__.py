"""Branches, loops, sequences and state."""
