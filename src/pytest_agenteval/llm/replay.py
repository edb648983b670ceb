"""Answers a request with the reply that the same request got in an earlier evaluation."""

import dataclasses
import difflib
import json

from pytest_agenteval.errors import RunError
from pytest_agenteval.records import ModelCall, plain
from pytest_agenteval.redaction import redact_data

# What the model is asked. Other fields (user ids, metadata, cache keys) may change from run to run.
COMPARED = ("messages", "input", "tools", "tool_choice", "response_format", "temperature", "top_p", "stream")
LONGEST_DIFF = 40


def take(recorded: list[ModelCall], call: ModelCall) -> ModelCall:
    """Remove and return the recorded call that matches, or raise RunError with the difference."""
    asked = _content(call)
    rivals = [each for each in recorded if each.role == call.role]
    for rival in rivals:
        if _content(rival) == asked:
            recorded.remove(rival)
            return dataclasses.replace(rival, replayed=True, duration_s=0.0, retries=0)
    if not rivals:
        raise RunError(
            "replay", f"the recording of this run has no further {call.role} call; record it again"
        )
    nearest = max(map(_content, rivals), key=lambda lines: len(set(lines) & set(asked)))
    diff = difflib.unified_diff(nearest, asked, "recorded", "now", n=1, lineterm="")
    shown = "\n".join(line[:300] for line in list(diff)[:LONGEST_DIFF])
    raise RunError(
        "replay", f"no recorded {call.role} request matches; record it again if this is meant:\n{shown}"
    )


def _content(call: ModelCall) -> list[str]:
    fields = {name: call.request[name] for name in COMPARED if call.request.get(name) is not None}
    text = json.dumps(
        redact_data(plain({"model": call.model, **fields})), indent=1, sort_keys=True, ensure_ascii=False
    )
    return text.replace("\\n", "\\n\n").splitlines()
