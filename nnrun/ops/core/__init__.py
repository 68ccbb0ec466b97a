"""What all operators share: their registry, type inference, evaluation and the building of graphs."""
