"""Stores runs, and computes every figure about them once."""
