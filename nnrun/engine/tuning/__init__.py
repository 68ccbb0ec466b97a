"""The search for the quickest routines, and the recipes that keep its choices."""
