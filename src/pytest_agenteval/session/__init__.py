"""Ties evaluations into one pytest session."""
