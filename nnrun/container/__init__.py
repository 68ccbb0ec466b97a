"""The .nnr byte layout and its encryption."""
