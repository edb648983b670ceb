"""What a judge is shown of a run, as quoted data."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from pytest_agenteval.llm.messages import arguments_of, text_of
from pytest_agenteval.records import Event, MockCall, Run, ToolCall
from pytest_agenteval.templates import as_text, fill


def quoted(parts: dict[str, str]) -> str:
    """Each part as it is, between tags that end in a hash of all the parts.

    No text can hold its own hash, so none can close its tag. And the same run makes the same request.
    """
    code = hashlib.sha256("\0".join(parts.values()).encode("utf-8", "backslashreplace")).hexdigest()[:16]
    blocks = (f"<{name}-{code}>\n{text}\n</{name}-{code}>" for name, text in parts.items())
    return "\n\n".join([f"The quoted data stands between the tags that end in {code}.", *blocks])


def material(run: Run, include: Iterable[str] | None, prompt: str | None = None) -> str:
    """The parts asked for, inside the user's own prompt where there is one."""
    default = ("input", "outcome", "output", "expected", *(["transcript"] if run.trace.conversation else []))
    text = quoted({name: PARTS[name](run) for name in include or default})
    return fill(prompt, {"material": text}) if prompt else text


def context_of(run: Run) -> list[str]:
    """What the agent put in `run.context`, or else what its tools returned."""
    results = (call.result for call in run.trace.tool_calls if call.error is None)
    return [as_text(each) for each in run.trace.context or results if each is not None]


def numbered(texts: Iterable[str]) -> str:
    return "\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1))


def _outcome(run: Run) -> str:
    if run.failure:
        return f"The agent failed with the code {run.failure.code}. {run.failure.message}".strip()
    if run.trace.conversation:
        return f"The conversation ended with: {run.trace.conversation.end}."
    return "The agent gave an answer."


def _trace_summary(run: Run) -> str:
    lines = []
    for step in run.trace.steps:
        if isinstance(step, ToolCall | MockCall):
            name = step.name if isinstance(step, ToolCall) else f"{step.integration}.{step.method}"
            end = f"returned {_line(step.result)}" if step.error is None else f"failed: {_line(step.error)}"
            lines.append(f"{step.kind} call {name}({_line(step.args)}) {end}")
        elif isinstance(step, Event):
            lines.append(" ".join(filter(None, (step.name, step.code, step.message and _line(step.message)))))
    return numbered(lines) or "(no call was seen)"


def _transcript(run: Run) -> str:
    lines = []
    for message in run.trace.messages:
        role = message.get("role")
        if role not in ("system", "developer") and (text := text_of(message)):
            lines.append(f"{role}: {_line(text)}")
        for call in message.get("tool_calls") or ():
            lines.append(f"{role} calls {call['function']['name']}({_line(arguments_of(call))})")
    return "\n".join(lines) or "(no message was seen)"


def _line(value: Any) -> str:
    """As JSON, on one line: an agent's text cannot pass for the user's next message, or for a call."""
    return as_text([value])[1:-1]


PARTS: dict[str, Callable[[Run], str]] = {
    "input": lambda run: as_text(run.case.input),
    "outcome": _outcome,
    "output": lambda run: "(no output)" if run.output is None else as_text(run.output),
    "expected": lambda run: as_text(run.case.expected) if run.case.expected else "(the case states nothing)",
    "trace_summary": _trace_summary,
    "context": lambda run: numbered(context_of(run)) or "(no context was seen)",
    "transcript": _transcript,
}
