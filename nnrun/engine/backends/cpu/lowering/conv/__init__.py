"""The routines for convolutions."""
