"""Scores a finished run."""
