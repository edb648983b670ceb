"""Finds the run that a model call belongs to."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.capture.dialogue import Dialogue
from pytest_agenteval.llm.live import LiveRun, current
from pytest_agenteval.records import Role
from pytest_agenteval.suite.schema import AgentSpec
from pytest_agenteval.threads import core

# True while a captured call is being sent, so that it passes the network guard and is not captured again.
model_traffic: ContextVar[bool] = ContextVar("agenteval_model_traffic", default=False)


@dataclass(eq=False)
class Watch:
    """What capture keeps for one run."""

    live: LiveRun
    spec: AgentSpec
    replaced_prompt: str | None = None  # the agent's own system prompt, once the variant's took its place
    role: Role = "agent"
    suspects: Sequence["Watch"] = ()  # for a call that belongs to no run: those that may have made it
    # A stream that the agent drops without closing it would keep its slot and its money for good.
    open_streams: set[Callable[[], None]] = field(default_factory=set)
    dialogue: Dialogue = field(init=False)

    def __post_init__(self) -> None:
        self.dialogue = Dialogue(self.live, keep_messages=self.spec.swap != [])  # else an Agent keeps its own


class _Thread(threading.local):
    ours = False  # it is doing a job for the core loop, as litellm's helpers do
    pytests = False


_watching: ContextVar[Watch | None] = ContextVar("agenteval_watch", default=None)
_in_flight: dict[LiveRun, Watch] = {}
_overlapped: set[str] = set()  # the suites that have had two runs in flight
_thread = _Thread()
_process = os.getpid()  # a forked child has our variables, but not the loop that would serve its calls


def watch(live: LiveRun, spec: AgentSpec) -> None:
    """From now on, model calls made in this context are this run's, and are swapped for its candidate."""
    _in_flight[live] = watched = Watch(live, spec)
    _watching.set(watched)
    if len(_in_flight) > 1:
        _overlapped.add(live.suite)


def unwatch(live: LiveRun) -> None:
    """The agent is done. On the core loop, from outside the context that `watch` was called in."""
    if watched := _in_flight.pop(live, None):
        for settle in list(watched.open_streams):
            settle()


@contextmanager
def as_user(live: LiveRun) -> Iterator[None]:
    """Model calls made in here are a scripted user's: counted as such, and never swapped."""
    token = _watching.set(Watch(live, AgentSpec.model_construct(swap=[]), role="user"))
    try:
        yield
    finally:
        _watching.reset(token)


def mark_pytest_thread() -> None:
    """Fixtures and ordinary tests run on this thread, and their calls are their own."""
    _thread.pytests = True


def may_capture() -> bool:
    """Whether traffic from here could be an agent's or a scripted user's."""
    if model_traffic.get() or _is_ours() or os.getpid() != _process:
        return False
    return _watching.get() is not None or (bool(_in_flight) and not _thread.pytests and not current.get())


def is_agents() -> bool:
    """Whether traffic from here is the agent's own: not a metric's, a scripted user's or ours."""
    return may_capture() and ((watched := _watching.get()) is None or watched.role == "agent")


def _is_ours() -> bool:
    return _thread.ours or core.is_here


def place() -> Watch | None:
    """The watch for a model call made from here. One that belongs to no run gets a watch of its own."""
    watched = _watching.get()
    if watched and (watched.live in _in_flight or watched.live.abandoned or watched.role == "user"):
        return watched
    suspects = [each for each in list(_in_flight.values()) if not watched or each.spec is watched.spec]
    if not watched and len(suspects) == 1 and suspects[0].live.suite not in _overlapped:
        return suspects[0]
    return _stray([watched, *suspects] if watched else sorted(suspects, key=lambda it: not it.live.budgeted))


def _stray(suspects: list[Watch]) -> Watch | None:
    if not suspects:
        return None
    like = suspects[0].live
    live = LiveRun(
        id=f"{like.id}-stray",
        suite=like.suite,
        candidate=like.candidate,
        permits=like.permits,
        budgeted=like.budgeted,
        ended=True,
    )
    return Watch(live, suspects[0].spec, suspects=suspects)


def start_thread(start: Callable[[], None], thread: threading.Thread, args: Any, kwargs: Any) -> None:
    """Wraps Thread.start, so that a thread that a run starts belongs to it."""
    if current.get():
        thread.run = _carrying(thread.run, (current, _watching))  # type: ignore[method-assign]
    start(*args, **kwargs)


def submit_job(submit: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """Wraps ThreadPoolExecutor.submit, so that each job belongs to the run that hands it in."""
    if not args or not (current.get() or _is_ours()):
        return submit(*args, **kwargs)
    job = _carrying(args[0], (current, _watching, model_traffic))
    # An empty context, since the worker that this may start outlives the run.
    return Context().run(submit, job, *args[1:], **kwargs)


def _carrying(work: Callable[..., Any], variables: tuple[ContextVar[Any], ...]) -> Callable[..., Any]:
    # Only our own variables go along: the agent's must behave as they do without us.
    values, ours = [variable.get() for variable in variables], _is_ours()

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in zip(variables, values, strict=True)]
        _thread.ours = ours
        try:
            return work(*args, **kwargs)
        finally:
            _thread.ours = False
            for token in tokens:
                token.var.reset(token)

    return carried
