"""Asks a model to grade a run."""
