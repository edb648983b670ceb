"""The public names, each imported on first use so that ordinary test runs pay nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_agenteval.agents.agent import Agent
    from pytest_agenteval.agents.context import RunContext
    from pytest_agenteval.errors import AgentFailure, Rejected
    from pytest_agenteval.metrics.registry import Score, metric
    from pytest_agenteval.records import Run

__all__ = ["Agent", "AgentFailure", "Rejected", "Run", "RunContext", "Score", "metric"]

_HOMES = {
    "Agent": "agents.agent",
    "AgentFailure": "errors",
    "Rejected": "errors",
    "Run": "records",
    "RunContext": "agents.context",
    "Score": "metrics.registry",
    "metric": "metrics.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
