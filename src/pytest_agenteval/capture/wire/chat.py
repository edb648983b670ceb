"""OpenAI's Chat Completions."""

from typing import Any

from pytest_agenteval.capture.wire import shapes, sse
from pytest_agenteval.capture.wire.shapes import Json, Reply, Slot
from pytest_agenteval.llm.messages import usage_from_chat
from pytest_agenteval.records import Usage

NAME = "chat"
PARAMS: dict[str, str] = {}

# These say how a reply is delivered or filed, not what is asked, and often differ from run to run.
_NOT_CONTENT = frozenset(
    {
        "model",
        "stream",
        "stream_options",
        "store",
        "metadata",
        "user",
        "safety_identifier",
        "prompt_cache_key",
    }
)


def read_request(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in _NOT_CONTENT and value is not None}


def system_prompts(body: Json) -> list[Slot]:
    return shapes.system_slots(body["messages"])


def add_system_prompt(body: Json, text: str) -> None:
    body["messages"].insert(0, {"role": "system", "content": text})


def read_reply(body: Json) -> Reply:
    choice = body["choices"][0]
    message = {key: value for key, value in choice["message"].items() if value or key == "content"}
    usage = usage_from_chat(body.get("usage"), body.get("service_tier"))
    return Reply({"role": "assistant", "content": None} | message, choice.get("finish_reason"), usage)


def write_reply(reply: Reply, model: str, reply_id: str) -> Json:
    choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason or "stop"}
    body = {"id": f"chatcmpl-{reply_id}", "object": "chat.completion", "created": 1, "model": model}
    return body | {"choices": [choice], "usage": _write_usage(reply.usage) if reply.usage else None}


def _write_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def finishes(event: Json) -> bool:
    return any(choice.get("finish_reason") for choice in event.get("choices") or ())


def join(events: list[Json]) -> Json:
    body: Json = {}
    choices: dict[int, Json] = {}
    for event in events:
        body |= {key: value for key, value in event.items() if value and key != "obfuscation"}
        for piece in event.get("choices") or ():
            index = piece.get("index") or 0
            choice = choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
            choice["finish_reason"] = piece.get("finish_reason") or choice.get("finish_reason")
            _add(choice, {"message": piece.get("delta"), "logprobs": piece.get("logprobs")})
    for choice in choices.values():
        for call in choice["message"].get("tool_calls", ()):
            call.pop("index", None)
    return body | {"object": "chat.completion", "choices": [choices[index] for index in sorted(choices)]}


def _add(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "tool_calls" and value:
            for piece in value:
                _add(_call_for(whole.setdefault(key, []), piece), piece)
        elif isinstance(value, dict):
            _add(whole.setdefault(key, {}), value)
        elif key in ("role", "id", "type", "name", "index"):  # some servers repeat these in every chunk
            whole[key] = whole.get(key) or value
        elif isinstance(value, str | list) and key in whole:
            whole[key] = whole[key] + value
        elif value is not None:
            whole[key] = value


def _call_for(calls: list[Json], piece: Json) -> Json:
    """The call that a piece continues. Some servers give every call index 0, or none: a new id tells."""
    for call in reversed(calls):
        if call.get("index") == piece.get("index") and piece.get("id") in (None, "", call.get("id")):
            return call
    calls.append({})
    return calls[-1]


def split(body: Json) -> list[Json | str]:
    head = {key: value for key, value in body.items() if key != "usage"} | {"object": "chat.completion.chunk"}
    pieces: list[dict[str, Any]] = []
    for choice in body["choices"]:
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        pieces.append(choice | {"delta": delta, "finish_reason": None})
        pieces.append({"index": choice["index"], "delta": {}, "finish_reason": choice["finish_reason"]})
        del pieces[-2]["message"]
    usage: list[Json] = [head | {"choices": [], "usage": body["usage"]}] if body.get("usage") else []
    return [*(head | {"choices": [piece]} for piece in pieces), *usage, sse.DONE]
