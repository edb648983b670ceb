"""Reads messages and usage in OpenAI's chat format, which is also ours."""

import hashlib
import json
import re
from collections import defaultdict, deque
from typing import Any, NoReturn

from pytest_agenteval.records import Message, ToolCall, Usage

_THINKING = re.compile(r"\s*<(think|thinking)>.*?</\1>", re.DOTALL)


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return "" if content is None else str(content)


def json_in(text: str, **options: Any) -> Any:
    """The JSON value that a model answered with: bare or in its one code fence, after any thinking."""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    elif text.lstrip().startswith("<think"):
        raise ValueError("the reply ends inside its thinking")
    try:
        return parse_json(text, **options)
    except ValueError:
        if "</think>" in text and not thinking:  # some chat templates open the thinking in the prompt
            return json_in(f"<think>{text}", **options)
        start, end = text.find("```"), text.rfind("```")
        if start == end:
            raise
        return parse_json(re.sub(r"\A(?i:json)", "", text[start + 3 : end]), **options)


def parse_json(text: str, **options: Any) -> Any:
    """Raises ValueError, also for NaN and Infinity, which Python alone would take."""
    try:
        return json.loads(text, parse_constant=_not_json, **options)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def arguments_of(call: dict[str, Any]) -> Any:
    """A tool call's arguments; their raw text where that is not JSON."""
    arguments = call["function"].get("arguments") or {}
    try:
        return parse_json(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def tool_calls_in(messages: list[Message]) -> list[ToolCall]:
    """Each call in a dialogue, with its result. An id that is used again means the latest reply's call."""
    calls: list[ToolCall] = []
    unanswered: defaultdict[str | None, deque[ToolCall]] = defaultdict(deque)
    for message in messages:
        if message.get("role") == "tool" and (waiting := unanswered[message.get("tool_call_id")]):
            waiting.popleft().result = text_of(message)
        made = [
            ToolCall(name=call["function"]["name"], args=arguments_of(call), call_id=call.get("id"))
            for call in message.get("tool_calls") or []
        ]
        for call in made:
            unanswered[call.call_id].clear()
        for call in made:
            unanswered[call.call_id].append(call)
        calls += made
    return calls


def usage_from_chat(usage: dict[str, Any] | None, service_tier: str | None = None) -> Usage | None:
    # No request is free of input tokens: zeros are how some servers, and litellm, say "not known".
    if not usage or not (usage.get("prompt_tokens") or usage.get("completion_tokens")):
        return None
    sent = usage.get("prompt_tokens_details") or {}
    made = usage.get("completion_tokens_details") or {}
    input_tokens = usage.get("prompt_tokens") or 0
    return Usage(
        input_tokens=input_tokens,
        # Gemini's and xAI's compatible APIs count reasoning in the total alone.
        output_tokens=max(
            usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - input_tokens
        ),
        cached_tokens=sent.get("cached_tokens") or 0,
        cache_write_tokens=sent.get("cache_write_tokens") or sent.get("cache_creation_tokens") or 0,
        cache_write_1h_tokens=(sent.get("cache_creation_token_details") or {}).get(
            "ephemeral_1h_input_tokens"
        )
        or 0,
        reasoning_tokens=made.get("reasoning_tokens") or 0,
        service_tier=service_tier,
    )


def without_attachments(value: Any) -> Any:
    """Messages for the trace, with a digest in place of each inlined file."""
    if isinstance(value, dict):
        if "role" in value and not isinstance(value.get("content"), list):  # no parts, so no files
            return dict(value)
        return {key: without_attachments(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_attachments(item) for item in value]
    if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]:
        return (
            f"{value.partition(';')[0]};sha256,{hashlib.sha256(value.encode(errors='replace')).hexdigest()}"
        )
    return value
