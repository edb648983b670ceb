"""Switches capture on, and finds the run that a model call belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.suite.schema import AgentSpec

model_traffic: ContextVar[bool] = ContextVar("agenteval_model_traffic", default=False)


@contextmanager
def installed() -> Iterator[None]:
    yield


@contextmanager
def placeholder_keys() -> Iterator[None]:
    yield


def watch(live: LiveRun, spec: AgentSpec) -> None:
    live.attached["capture"] = spec


def unwatch(live: LiveRun) -> None:
    live.attached.pop("capture", None)


def notes(suite: str) -> list[str]:
    return []
