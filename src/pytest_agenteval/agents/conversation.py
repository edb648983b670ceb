"""Lets a user, fixed or simulated, talk to the agent turn by turn."""

import copy
from typing import Any

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.subject import Turn
from pytest_agenteval.agents.users import Said, check_user, user_for
from pytest_agenteval.errors import Invalid, Problems, Refused, RunError
from pytest_agenteval.mocks.behaviour import error_text
from pytest_agenteval.records import Conversation, Message, ToolCall, plain
from pytest_agenteval.suite.schema import CaseSpec, Suite
from pytest_agenteval.templates import as_text


def check_conversations(suite: Suite) -> None:
    if suite.spec.agent.form == "recorded":
        return
    if suite.spec.kind != "conversation":
        if case := next((case for case in suite.cases if case.user_messages or case.simulated_user), None):
            raise Invalid(
                f'{case.where}: case "{case.id}" has a user who would never speak; '
                "add `kind: conversation` to the suite"
            )
        return
    problems = Problems()
    for case in suite.cases:
        with problems.gather():
            check_user(suite, case)
    problems.raise_any()


async def converse(suite: Suite, case: CaseSpec, run: RunContext, turn: Turn) -> Any:
    """The agent's last answer."""
    live, simulated = run._live, case.simulated_user
    trace = live.trace
    record = trace.conversation = Conversation()
    if simulated:
        record.goal, record.persona, record.facts = simulated.goal, simulated.persona, plain(simulated.facts)
    user = user_for(suite, case)
    spoken: list[Message] = []  # what the two sides said, which is all that either sees of the other
    whole: list[Message] = []
    answer = None
    try:
        while True:
            said = await _listen(user(copy.deepcopy(spoken)), run)
            if said.message:
                spoken.append({"role": "user", "content": said.message})
                whole.append(spoken[-1])
                record.turns += 1
                run.messages = copy.deepcopy(spoken)
                earlier = len(trace.tool_calls)
                try:
                    answer = plain(await turn())
                finally:
                    whole += _as_messages(trace.tool_calls[earlier:], earlier)
                spoken.append({"role": "assistant", "content": "" if answer is None else as_text(answer)})
                whole.append(spoken[-1])
            elif not spoken:
                raise RunError("simulated user", "it ended the conversation before saying anything")
            if said.status != "continue":
                record.end = said.status
                return answer
            if simulated and record.turns >= simulated.max_turns:
                record.end = "max_turns"
                return answer
    finally:
        trace.messages = whole


async def _listen(speaking: Any, run: RunContext) -> Said:
    try:
        with run._live.clock.excused():
            said: Said = await speaking
    except Refused:
        raise
    except Exception as error:
        message = error.message if isinstance(error, RunError) else error_text(error)
        raise RunError("simulated user", message) from error
    return said


def _as_messages(calls: list[ToolCall], earlier: int) -> list[Message]:
    messages: list[Message] = []
    for number, call in enumerate(calls, earlier + 1):
        call_id = call.call_id or f"call_{number}"
        made = {
            "id": call_id,
            "type": "function",
            "function": {"name": call.name, "arguments": as_text(call.args)},
        }
        result = as_text(call.result) if call.error is None else f"Error: {call.error}"
        messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return messages
