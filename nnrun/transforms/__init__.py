"""Portable graph-to-graph rewrites."""
