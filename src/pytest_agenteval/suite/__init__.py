"""Reads suite.yaml and its cases."""
