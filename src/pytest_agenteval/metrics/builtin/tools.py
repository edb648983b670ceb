"""Checks of what the agent did."""

import difflib
from typing import Annotated, Any

import pydantic

from pytest_agenteval.errors import did_you_mean
from pytest_agenteval.metrics.comparing import has_args
from pytest_agenteval.metrics.params import Text, Texts
from pytest_agenteval.metrics.reading import brief, seen_tool_calls, some
from pytest_agenteval.metrics.registry import Score, Unmeasurable, metric
from pytest_agenteval.records import Event, Run, ToolCall

EVENTS = ("retry", "tool_error", "validator_failed", "stop_execution", "network_blocked")


@metric
def tool_called(run: Run, name: Text, args: dict[str, Any] | None = None, coerce: bool = False) -> Score[int]:
    """Number of calls to a tool, or of those with these arguments."""
    if calls := _calls_to(run, name):
        return count_calls([call.args for call in calls], args, coerce)
    others = list(dict.fromkeys(call.name for call in run.trace.tool_calls))
    return Score(0, f"it called only {some(others)}" if others else "it called no tool")


def count_calls(made: list[Any], args: dict[str, Any] | None, coerce: bool) -> Score[int]:
    count = sum(has_args(each, args, coerce) for each in made) if args else len(made)
    return Score(count, f"it was called only with {some(made, 3)}" if made and not count else None)


@metric
def tool_not_called(run: Run, name: Texts) -> Score[bool]:
    """The agent never called this tool, or any of these."""
    calls = [call for each in name for call in _calls_to(run, each)]
    return Score(False, f"it called {calls[0].name} with {brief(calls[0].args)}") if calls else Score(True)


def _calls_to(run: Run, name: str) -> list[ToolCall]:
    every = seen_tool_calls(run)
    if calls := [call for call in every if call.name == name]:
        return calls
    # A misspelt tool is never called, which would pass for good behaviour.
    known = {call.name for call in every} | {
        (tool.get("function") or tool).get("name") or ""
        for call in run.trace.model_calls("agent")
        for tool in call.request.get("tools") or ()
    }
    if name not in known and (near := difflib.get_close_matches(name, known, n=1, cutoff=0.92)):
        raise Unmeasurable(f'the agent has no tool "{name}"; did you mean "{near[0]}"?')
    return []


@metric
def tool_order(run: Run, sequence: Texts, strict: bool = False) -> Score[bool]:
    """These tools were called in this order; if strict, with no other call in between."""
    names = [call.name for call in seen_tool_calls(run)]
    if strict:
        found = any(names[start : start + len(sequence)] == sequence for start in range(len(names)))
    else:
        rest = iter(names)
        found = all(name in rest for name in sequence)
    if found:
        return Score(True)
    return Score(False, f"expected {some(sequence, 20)}; it called {some(names, 20) or 'no tool'}")


def _event(text: str) -> str:
    name, colon, code = text.partition(":")
    if name not in EVENTS:
        raise ValueError(f'unknown event "{name}"{did_you_mean(name, EVENTS)}')
    if colon and (name not in ("validator_failed", "network_blocked") or not code.strip()):
        raise ValueError("only validator_failed:CODE and network_blocked:HOST take something after a colon")
    return text


def _has_code(event: Event, code: str) -> bool:
    if event.name == "network_blocked" and event.code:
        # Its code is host:port. Where that is an address, the message has the name in brackets.
        host = code.lower()
        return host in ("", event.code, event.code.rpartition(":")[0]) or f"({host})" in event.message
    return code in ("", event.code)


@metric
def trace_event(run: Run, event: Annotated[str, pydantic.AfterValidator(_event)]) -> Score[bool]:
    """It happened: retry, tool_error, validator_failed[:code], stop_execution or network_blocked."""
    name, _, code = event.partition(":")
    if name == "tool_error":
        said = [f"{call.name}: {call.error}" for call in seen_tool_calls(run) if call.error is not None]
    else:
        said = [e.message for e in run.trace.events if e.name == name and _has_code(e, code.strip())]
    return Score(True, said[0][:200] or None) if said else Score(False, f"the trace holds no {event}")
