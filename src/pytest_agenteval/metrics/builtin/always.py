"""Measured always."""

import math
from typing import Any

from pytest_agenteval.metrics.reading import expected_failure, seen_tool_calls
from pytest_agenteval.metrics.registry import Absent, Score, Unmeasurable, metric
from pytest_agenteval.records import Conversation, Event, ModelCall, Role, Run, Usage
from pytest_agenteval.suite.schema import Suite

OF_EVERY_RUN = (
    "execution_succeeded",
    "failure_code",
    "attempts",
    "first_attempt_success",
    "duration_s",
    "cost_usd",
    "judge_cost_usd",
    "input_tokens",
    "output_tokens",
    "llm_calls",
    "tool_calls",
)
OF_CONVERSATIONS = ("conversation_completed", "conversation_end", "turns", "user_cost_usd")
# These ask for success, so they are not held against a run that was expected to fail, and did.
OF_SUCCESS = ("execution_succeeded", "first_attempt_success", "conversation_completed")


@metric(better="higher")
def execution_succeeded(run: Run) -> bool:
    """The agent gave an answer."""
    return run.failure is None


@metric
def failure_code(run: Run) -> Score[str]:
    """How the agent failed, or "none"."""
    code = run.failure.code if run.failure else "none"
    return Score(code, expected=expected_failure(run.case) or "none", actual=code)


@metric(better="lower")
def attempts(run: Run) -> int:
    """One, and one more for each retry after a rejected answer."""
    return 1 + len([step for step in run.trace.steps if isinstance(step, Event) and step.name == "retry"])


@metric(better="higher")
def first_attempt_success(run: Run) -> bool:
    """The agent gave an answer without a retry."""
    return run.failure is None and attempts(run) == 1


@metric(better="lower")
def duration_s(run: Run) -> float:
    """The agent's own time, without waits for a rate limit or the budget."""
    if run.duration_s is None:
        raise Unmeasurable("the run was not timed")
    return run.duration_s


@metric(better="lower")
def cost_usd(run: Run) -> float:
    """What the agent's model calls cost."""
    return _cost(_agents_billed_calls(run))


@metric(better="lower")
def judge_cost_usd(run: Run) -> float:
    """What judging this run cost."""
    return _cost(_billed(run, "judge"))


@metric(better="lower")
def input_tokens(run: Run) -> int:
    """Tokens that the agent sent, cached ones included."""
    return sum(usage.input_tokens for usage in _usages(run))


@metric(better="lower")
def output_tokens(run: Run) -> int:
    """Tokens that the agent's models wrote, reasoning included."""
    return sum(usage.output_tokens for usage in _usages(run))


@metric(better="lower")
def llm_calls(run: Run) -> int:
    """The agent's model calls, without those that the provider refused."""
    calls = _agents_billed_calls(run)
    if any(call.reply is None and call.usage and not (call.error or call.embedding) for call in calls):
        raise Unmeasurable("the agent reported its usage, but not the messages that it is the sum of")
    return len(calls)


@metric
def tool_calls(run: Run) -> int:
    """The agent's tool calls."""
    return len(seen_tool_calls(run))


def in_conversations(suite: Suite, **_: Any) -> None:
    if suite.spec.kind != "conversation":
        raise ValueError("it measures conversations; remove it, or set `kind: conversation`")


@metric(better="higher", check=in_conversations)
def conversation_completed(run: Run) -> Score[bool]:
    """The user had nothing more to say. Needed to pass."""
    end = _conversation(run).end
    return Score(end == "done", None if end == "done" else f"the conversation ended with {end}")


@metric(check=in_conversations)
def conversation_end(run: Run) -> str:
    """How it ended: done, gave_up, max_turns or error."""
    return _conversation(run).end


@metric(check=in_conversations)
def turns(run: Run) -> int:
    """How many of the user's messages the agent answered."""
    return _conversation(run).turns


@metric(better="lower", check=in_conversations)
def user_cost_usd(run: Run) -> float:
    """What the simulated user cost."""
    return _cost(_billed(run, "user"))


def _conversation(run: Run) -> Conversation:
    if run.trace.conversation is None:
        raise Absent("the run holds no conversation")
    return run.trace.conversation


def _billed(run: Run, role: Role) -> list[ModelCall]:
    return [call for call in run.trace.model_calls(role) if call.error is None or call.usage or call.lost]


def _agents_billed_calls(run: Run) -> list[ModelCall]:
    calls = _billed(run, "agent")
    if not calls and not run.trace.model_calls("agent"):
        raise Absent("no model call was seen")
    return calls


def _cost(calls: list[ModelCall]) -> float:
    for call in calls:
        if call.cost_usd is None:
            raise Unmeasurable(f"{call.model} has no known price" if call.usage else _no_usage(call))
    # Rounded far below a cent, so that ten calls at 0.001 meet `max: 0.01`.
    return round(math.fsum(call.cost_usd or 0.0 for call in calls), 12) if calls else 0.0


def _usages(run: Run) -> list[Usage]:
    usages = []
    for call in _agents_billed_calls(run):
        if call.usage is None:
            raise Unmeasurable(_no_usage(call))
        usages.append(call.usage)
    return usages


def _no_usage(call: ModelCall) -> str:
    return f"a call to {call.model} has no usage"
