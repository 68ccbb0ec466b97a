"""From files to results, one input after another."""
