"""What metrics read from a run and its case, and what they say when it is not there."""

from typing import Any

from pytest_agenteval.llm.messages import json_in
from pytest_agenteval.metrics.registry import Absent, Unmeasurable
from pytest_agenteval.records import Case, Run, ToolCall
from pytest_agenteval.suite.matching import pick
from pytest_agenteval.suite.schema import CaseSpec
from pytest_agenteval.templates import as_text

MAX_KEPT = 1000  # characters of a value in a Measurement; the run holds the whole


def failed_as_expected(run: Run) -> bool:
    return run.failure is not None and run.failure.code == expected_failure(run.case)


def expected_failure(case: Case) -> str | None:
    code = case.expected.get("failure_code")
    return str(code) if code and code != "none" else None


def no_output(run: Run) -> Absent:
    if failed_as_expected(run):
        return Absent("does not apply: the run ended with its expected failure")
    return Absent(
        f"there is no output: the run ended with {run.failure.code}" if run.failure else "no output"
    )


def require_answer(run: Run) -> None:
    if run.failure:
        raise no_output(run)


def output_at(run: Run, path: str | None, as_json: bool = False) -> Any:
    """Raises LookupError where the agent answered, but not with this."""
    require_answer(run)
    output = run.output
    if path and isinstance(output, str):
        output = _parsed(output)
    try:
        found = pick(output, path)
    except LookupError as error:
        raise LookupError(f"the output has {error}") from None
    return _parsed(found) if as_json and isinstance(found, str) else found


def _parsed(text: str) -> Any:
    try:
        return json_in(text)
    except ValueError:
        raise LookupError(f"the output is not JSON: {brief(text)}") from None


def expected_at(case: Case, path: str | None = None, expected_path: str | None = None, **_: Any) -> Any:
    """`expected.output` at `expected_path`, or else at `path`."""
    wanted = path if expected_path is None else expected_path
    try:
        return pick(case.expected["output"], wanted)
    except LookupError:
        # With `path: intent`, a bare `expected.output: refund` can only mean that field.
        if expected_path is None and not isinstance(case.expected.get("output", {}), dict):
            return case.expected["output"]
    raise lacks(f"output.{wanted}" if wanted else "output")


def lacks(path: str) -> Unmeasurable:
    return Absent(f"it needs `expected.{path}`; add that, or list the metric only under cases that have it")


def goal_of(case: Case) -> str | None:
    return case.simulated_user.goal if isinstance(case, CaseSpec) and case.simulated_user else None


def seen_tool_calls(run: Run) -> list[ToolCall]:
    """An empty list only where we would have seen a call."""
    trace = run.trace
    if calls := trace.tool_calls:
        return calls
    # We write down a conversation's messages ourselves, so there they show nothing of the agent's inside.
    if (trace.messages and not trace.conversation) or any(
        call.reply is not None and not call.embedding for call in trace.model_calls("agent")
    ):
        return []
    raise Absent("no model call of the agent was seen, so its tool calls are unknown")


def brief(value: Any, limit: int = 80) -> str:
    """For a reason: text in quotes, so that "6" and 6 look different."""
    text = as_text([value[: limit + 1]])[1:-1] if isinstance(value, str) else as_text(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def some(items: list[Any], shown: int = 5) -> str:
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(brief, items[:shown])) + more


def kept(value: Any) -> Any:
    """For a Measurement: the value itself where it is small."""
    text = as_text(value)
    return value if len(text) <= MAX_KEPT else text[:MAX_KEPT] + "…"
