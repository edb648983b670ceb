"""Answers a request with the reply that the same request got in an earlier evaluation."""

import dataclasses
import difflib
import json
from collections.abc import Callable
from typing import Any

from pytest_agenteval.errors import RunError
from pytest_agenteval.records import ModelCall, Role, plain
from pytest_agenteval.redaction import redact_data

# What the model is asked. Other fields (user ids, metadata, cache keys) may change from run to run.
COMPARED = ("messages", "input", "tools", "tool_choice", "response_format", "temperature", "top_p", "stream")
LONGEST_DIFF = 40


def take(recorded: list[ModelCall], call: ModelCall) -> ModelCall:
    """Remove and return the recorded call that matches, or raise RunError with the difference."""
    asked = _content(call)
    if (index := _find(recorded, call.role, asked, _content)) is None:
        # Secrets are masked in a recording, and which texts are secrets differs from machine to machine.
        index = _find(recorded, call.role, asked := _masked(call), _masked)
    if index is None:
        raise RunError(
            "replay", _difference([each for each in recorded if each.role == call.role], call.role, asked)
        )
    return dataclasses.replace(recorded.pop(index), replayed=True, duration_s=0.0, retries=0)


def _find(
    recorded: list[ModelCall], role: Role, asked: Any, content: Callable[[ModelCall], Any]
) -> int | None:
    return next((n for n, each in enumerate(recorded) if each.role == role and content(each) == asked), None)


def _content(call: ModelCall) -> dict[str, Any]:
    return {"model": call.model} | {
        name: call.request[name] for name in COMPARED if call.request.get(name) is not None
    }


def _masked(call: ModelCall) -> Any:
    return redact_data(plain(_content(call)))


def _difference(rivals: list[ModelCall], role: Role, asked: dict[str, Any]) -> str:
    if not rivals:
        return f"the recording of this run has no further {role} call; record it again"
    now = _lines(asked)
    nearest = max((_lines(_masked(each)) for each in rivals), key=lambda lines: len(set(lines) & set(now)))
    diff = difflib.unified_diff(nearest, now, "recorded", "now", n=1, lineterm="")
    shown = "\n".join(line[:300] for line in list(diff)[:LONGEST_DIFF])
    return f"no recorded {role} request matches; record it again if this is meant:\n{shown}"


def _lines(content: dict[str, Any]) -> list[str]:
    return (
        json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False).replace("\\n", "\\n\n").splitlines()
    )
