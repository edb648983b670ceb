"""The run in flight, which all code that works for it finds through a context variable."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_agenteval.errors import RunError
from pytest_agenteval.records import ModelCall, Trace
from pytest_agenteval.suite.schema import Candidate

if TYPE_CHECKING:
    from pytest_agenteval.llm.gate import Call
    from pytest_agenteval.llm.permits import Permits


class Clock:
    """A run's own time: it stands still while all that the run does is wait on us."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._excused = 0.0
        self._stopped_at: float | None = None
        self._waiting = self._sending = 0

    def wall(self) -> float:
        return time.monotonic() - self._started

    def own(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._started - self._excused

    def change(self, *, waiting: int = 0, sending: int = 0) -> None:
        now = time.monotonic()
        self._excused += now - (self._stopped_at or now)
        self._waiting += waiting
        self._sending += sending
        self._stopped_at = now if self._waiting and not self._sending else None

    def forgive(self, seconds: float) -> None:
        """Take back the time that a failed attempt wasted, unless other calls were using it too."""
        if self._sending == 1:
            self._excused += min(seconds, self.own())

    @contextmanager
    def excused(self) -> Iterator[None]:
        """On the core loop only."""
        self.change(waiting=1)
        try:
            yield
        finally:
            self.change(waiting=-1)


@dataclass(eq=False, kw_only=True)
class LiveRun:
    id: str
    suite: str
    candidate: Candidate
    permits: "Permits"
    budgeted: bool = False
    trace: Trace = field(default_factory=Trace)
    clock: Clock = field(default_factory=Clock)
    sending: set["Call"] = field(default_factory=set)
    queued_s: float = 0.0  # spent in a local server's queue, which the time-out forgives
    # These two decide the run's status, whatever the agent makes of the exception that it saw.
    refused: str | None = None
    fault: RunError | None = None  # one that the agent has not got past
    held_up: bool = False  # the agent gave up on a call that we had kept waiting
    applied: set[str] = field(default_factory=set)  # which of "model" and "system_prompt" took effect
    recorded: list[ModelCall] | None = None  # under --eval-replay, the calls that are still unused
    blocks_loop: bool = False  # its calls block the loop that async agents share, so it cannot wait for them
    ended: bool = False  # a call made after this still counts against the budget, and is reported
    abandoned: bool = False  # timed out or cancelled: what is left of it may call no model
    attached: dict[str, Any] = field(default_factory=dict)  # what mocks and capture keep for this run


current: ContextVar[LiveRun | None] = ContextVar("agenteval_run", default=None)


def this_run() -> LiveRun:
    live = current.get()
    if live is None:
        raise RuntimeError("this works only inside a run of a suite")
    return live
