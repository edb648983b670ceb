"""Hooks for the HTTP libraries through which agents reach their models."""
