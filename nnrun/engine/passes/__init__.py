"""Rewrites that happen once for a model, whatever the shapes of its inputs."""
