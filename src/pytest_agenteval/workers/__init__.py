"""Spreads runs over xdist workers."""
