"""What an agent outside this process is given, and how its answer is read."""

from typing import Any

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.errors import AgentFailure
from pytest_agenteval.llm.messages import parse_json
from pytest_agenteval.suite.limits import MAX_OUTPUT_CHARS


def given_to(run: RunContext) -> Any:
    if run._live.trace.conversation:
        return {"run_id": run.id, "input": run.input, "messages": run.messages}
    return run.input


def read_output(content: bytes | bytearray) -> Any:
    """The JSON value that the agent wrote, or else its text."""
    if len(content) > MAX_OUTPUT_CHARS:
        raise AgentFailure(
            "runtime_error", f"the output is longer than the limit of {MAX_OUTPUT_CHARS:,} bytes"
        )
    text = content.decode("utf-8-sig", "replace")
    try:
        return parse_json(text)
    except ValueError:
        return text.rstrip("\r\n")
