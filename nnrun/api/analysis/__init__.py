"""Explaining a model: summaries, drawings, profiles, comparisons and tuning."""
