"""Sees the model calls of an agent that knows nothing of us."""
