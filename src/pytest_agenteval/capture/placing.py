"""Finds the run that a model call belongs to."""

import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.capture.dialogue import Dialogue
from pytest_agenteval.errors import RunError
from pytest_agenteval.llm.live import LiveRun, current
from pytest_agenteval.suite.schema import AgentSpec

# True while a captured call is being sent, so that it passes the network guard and is not captured again.
model_traffic: ContextVar[bool] = ContextVar("agenteval_model_traffic", default=False)

UNPLACEABLE = (
    "a model call came from a thread that belongs to no run in flight, such as a long-lived worker, so it"
    " could not be swapped or replayed; start that thread in each run, or use a ThreadPoolExecutor"
)


@dataclass(eq=False)
class Watch:
    """What capture keeps for one run."""

    live: LiveRun
    spec: AgentSpec
    replaced_prompt: str | None = None  # the agent's own system prompt, once the variant's took its place
    refusal: RunError | None = None  # why none of its calls may be sent
    # A stream that the agent drops without closing it would keep its slot and its money for good.
    open_streams: set[Callable[[], None]] = field(default_factory=set)
    dialogue: Dialogue = field(init=False)

    def __post_init__(self) -> None:
        self.dialogue = Dialogue(self.live, keep_messages=self.spec.swap != [])  # else an Agent keeps its own

    @property
    def alters_calls(self) -> bool:
        live = self.live
        return bool(live.candidate.model) or (live.candidate.variant.system_prompt, live.recorded) != (
            None,
            None,
        )


class _Thread(threading.local):
    ours = False  # it is doing a job for the core loop, as litellm's helpers do
    pytests = False


_watching: ContextVar[Watch | None] = ContextVar("agenteval_watch", default=None)
_in_flight: dict[LiveRun, Watch] = {}
_overlapped: set[str] = set()  # the suites that have had two runs in flight
_thread = _Thread()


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


def mark_pytest_thread() -> None:
    """Fixtures and ordinary tests run on this thread, and their calls are their own."""
    _thread.pytests = True


def may_capture() -> bool:
    """Whether traffic from here could be an agent's."""
    if model_traffic.get() or _is_ours():
        return False
    return _watching.get() is not None or (bool(_in_flight) and not _thread.pytests and not current.get())


def _is_ours() -> bool:
    return _thread.ours or threading.current_thread().name == "agenteval-core"


def place() -> Watch | None:
    """The watch for a model call made from here. One that belongs to no run gets a watch of its own."""
    watched = _watching.get()
    if watched and (watched.live in _in_flight or watched.live.abandoned):
        return watched
    suspects = [each for each in list(_in_flight.values()) if not watched or each.spec is watched.spec]
    if not watched and len(suspects) == 1 and suspects[0].live.suite not in _overlapped:
        return suspects[0]
    return _stray([watched, *suspects] if watched else suspects)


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
    stray = Watch(live, suspects[0].spec)
    differ = any(each.live.candidate != like.candidate for each in suspects)
    if like.recorded is not None or (differ and any(each.alters_calls for each in suspects)):
        stray.refusal = RunError("swap", UNPLACEABLE)
        for each in suspects:
            each.live.fault = stray.refusal
    return stray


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
