"""A conversation as a page that people can read."""

from collections.abc import Iterator

from pytest_agenteval.llm.messages import text_of, tool_calls_in
from pytest_agenteval.records import Conversation, Message, Run
from pytest_agenteval.reports.text import inline, quoted
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.store import run_file
from pytest_agenteval.results.wording import brief, count

LONGEST_MESSAGE = 20_000

SPEAKERS = {"user": "User", "assistant": "Agent"}
_ENDS = {
    "done": "the user was done",
    "gave_up": "the user gave up",
    "max_turns": "it reached max_turns",
    "error": "something broke",
}


def ending(conversation: Conversation) -> str:
    return (
        f"Ended as {conversation.end} after {count(conversation.turns, 'turn')}: {_ENDS[conversation.end]}."
    )


def spoken(messages: list[Message]) -> list[tuple[str, str]]:
    """Who said what, without tools and instructions."""
    said = ((SPEAKERS.get(message.get("role", "")), text_of(message)) for message in messages)
    return [(speaker, text) for speaker, text in said if speaker and text]


def transcript(run: Run, conversation: Conversation) -> str:
    about = {"Goal": conversation.goal, "Persona": conversation.persona, "Facts": conversation.facts}
    facts = [f"- **{title}:** {inline(brief(value, 2000))}" for title, value in about.items() if value]
    why = [f"- {inline(explain(run, cause, 1000))}" for cause in causes(run)]
    status = run.status.replace("_", " ").capitalize()
    blocks = [
        f"# {inline(f'{run.case_id}: {run.candidate}, repeat {run.repeat}')}",
        f"**{status}.** {ending(conversation)} [Trace](../{run_file(run.key)})",
        "\n".join(why),
        "## The user" * bool(facts),
        "\n".join(facts),
        *_turns(run.trace.messages),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _turns(messages: list[Message]) -> Iterator[str]:
    turns: list[list[Message]] = []
    for message in messages:
        if message.get("role") == "user" or (not turns and message.get("role") == "assistant"):
            turns.append([])
        if turns:
            turns[-1].append(message)
    for number, turn in enumerate(turns, 1):
        yield f"## Turn {number}"
        calls = iter(tool_calls_in(turn))
        for message in turn:
            for speaker, text in spoken([message]):
                yield f"**{speaker}**"
                yield quoted(text[:LONGEST_MESSAGE] + "…" * (len(text) > LONGEST_MESSAGE))
            for _, call in zip(message.get("tool_calls") or [], calls, strict=False):
                outcome = (
                    f"failed: {brief(call.error, 1000)}" if call.error else f"→ {brief(call.result, 1000)}"
                )
                yield f"- **Tool** {inline(f'{call.name} {brief(call.args, 1000)} {outcome}')}"
