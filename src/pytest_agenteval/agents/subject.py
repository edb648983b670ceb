"""What the runner needs of any kind of agent."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.suite.schema import CaseSpec

Turn = Callable[[], Awaitable[Any]]


@dataclass(kw_only=True)
class Subject:
    """A suite's agent, checked and ready to run."""

    # Entered once for each run, on the core loop. It gives the function that asks the agent for one answer:
    # called once, or in a conversation once a turn, with the dialogue so far in `run.messages`.
    start: Callable[[RunContext, CaseSpec], AbstractAsyncContextManager[Turn]]
    # Entered on pytest's thread before the suite's first run, and left after its last: patches and hooks.
    installed: Callable[[], AbstractContextManager[object]] = nullcontext
    fixtures: list[str] = field(default_factory=list)  # the pytest fixtures that it asks for by name
    one_at_a_time: str | None = None  # why its runs do not overlap by default
    identity: str = ""  # its prompts and settings as text, which a resumed evaluation must share
    system_prompt: str | None = None  # its own, where we can see it
