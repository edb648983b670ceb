"""`python -m pytest_agenteval` is the `agenteval` command."""

from pytest_agenteval.cli import main

main()
