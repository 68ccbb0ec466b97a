"""What users hold and do. `nnrun` re-exports the public names."""
