"""A Session: running a Model on arrays."""
