"""Rebuilds a run's dialogue and tool calls from its model calls. It runs on the core loop."""

from collections import Counter, defaultdict, deque

from pytest_agenteval.capture.wire.shapes import Json, calls_of, parse_args
from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.llm.messages import text_of, without_attachments
from pytest_agenteval.records import Message, ToolCall

_Likeness = tuple[object, ...]
_REASONING = ("thinking_blocks", "reasoning_content", "reasoning_items")


class Dialogue:
    """A tool call is real when a reply asks for it. Requests only repeat it, and bring its result."""

    def __init__(self, live: LiveRun, *, keep_messages: bool) -> None:
        self._live = live
        self._messages = live.trace.messages if keep_messages else []
        self._unanswered: list[ToolCall] = []
        self._seen: Counter[_Likeness] = Counter()
        self._stored: dict[str, list[Message]] = {}  # what a provider keeps under each response's id
        self._reasoning: dict[_Likeness, Json] = {}

    def asked(self, messages: list[Message]) -> None:
        sent: Counter[_Likeness] = Counter()
        for message in messages:
            sent[likeness := _likeness(message)] += 1
            if sent[likeness] > self._seen[likeness]:
                self._seen[likeness] += 1
                self._messages.append(without_attachments(message))
        if self._unanswered:
            self._take_results(messages)

    def answered(self, message: Message, hosted: list[ToolCall]) -> None:
        self._seen[_likeness(message)] += 1
        self._messages.append(message)
        calls = [
            ToolCall(name=name, args=parse_args(args), call_id=call_id or None)
            for call_id, name, args in calls_of(message)
        ]
        for call in hosted + calls:
            call.at = self._live.clock.wall()
            self._live.trace.steps.append(call)
        self._unanswered += calls

    def store(self, response_id: str, messages: list[Message]) -> None:
        self._stored[response_id] = messages

    def stored(self, request: Json) -> list[Message] | None:
        """The messages that a request continues by `previous_response_id`, where this run made them."""
        return self._stored.get(request.get("previous_response_id") or "")

    def keep_reasoning(self, reply: Message) -> None:
        """Providers want their signed reasoning back with a tool's result. The agent's format loses it."""
        if calls := calls_of(reply):
            self._reasoning[_turn(reply, calls)] = {key: reply[key] for key in _REASONING if key in reply}

    def with_reasoning(self, messages: list[Message]) -> list[Message]:
        return [each | self._reasoning.get(_turn(each, calls_of(each)), {}) for each in messages]

    def _take_results(self, messages: list[Message]) -> None:
        # From the end, since an earlier call in the history may have had the same id, or the same arguments.
        results = _results_in(messages)[::-1]
        for call in self._unanswered[::-1]:
            named = [each for each in results if each[0].name in (call.name, "")]
            alike = [each for each in named if each[0].name and each[0].args == call.args]
            same_id = [each for each in alike or named if each[0].call_id == call.call_id]
            if found := next(iter(same_id or alike), None):
                results[:] = [each for each in results if each is not found]
                self._unanswered = [each for each in self._unanswered if each is not call]
                call.duration_s = self._live.clock.wall() - call.at
                if found[1].get("is_error"):
                    call.error = text_of(found[1])
                else:
                    call.result = text_of(found[1])


def _results_in(messages: list[Message]) -> list[tuple[ToolCall, Message]]:
    results = []
    waiting: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    for message in messages:
        if message.get("role") == "tool":
            # Where the provider keeps the history, a result comes with nothing but its call's id.
            calls = waiting[call_id := message.get("tool_call_id") or ""]
            results.append((calls.popleft() if calls else ToolCall(name="", call_id=call_id), message))
        elif made := calls_of(message):
            waiting.clear()
            for call_id, name, args in made:
                waiting[call_id].append(ToolCall(name=name, args=parse_args(args), call_id=call_id or None))
    return results


def _likeness(message: Message) -> _Likeness:
    """What stays the same when a framework sends a message again: not its ids, nor its JSON's spacing."""
    return message.get("role"), text_of(message).strip(), *(name for _, name, _ in calls_of(message))


def _turn(message: Message, calls: list[tuple[str, str, str]]) -> _Likeness:
    return *_likeness(message), *(repr(parse_args(args)) for _, _, args in calls)
