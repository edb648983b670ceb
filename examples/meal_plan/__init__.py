"""A nutrition assistant, with the suite that evaluates it."""
