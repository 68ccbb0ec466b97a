"""Quantised numbers and their products."""
