"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from pytest_agenteval.capture.wire import shapes
from pytest_agenteval.capture.wire.shapes import Json, Reply, Slot
from pytest_agenteval.llm.messages import text_of
from pytest_agenteval.records import Message, ToolCall, Usage

NAME = "anthropic"
PARAMS = {"stop": "stop_sequences"} | {
    name: name for name in ("max_tokens", "temperature", "top_p", "container", "mcp_servers")
}
_STOPS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_FINISHES = {stop: finish for finish, stop in _STOPS.items()} | {"stop_sequence": "stop"}
_TEXT_DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


def read_request(body: Json) -> Json:
    messages = [{"role": "system", "content": _read_content(body["system"])}] if body.get("system") else []
    for message in body["messages"]:
        messages += _read_message(message)
    request = {"messages": messages} | shapes.read_params(body, PARAMS)
    if servers := request.get("mcp_servers"):
        request["mcp_servers"] = [server.get("name") for server in servers]  # the rest holds their tokens
    if tools := body.get("tools"):
        request["tools"] = [
            shapes.function_tool(tool, tool["input_schema"]) if "input_schema" in tool else tool
            for tool in tools
        ]
    match body.get("tool_choice"):
        case {"type": "tool", "name": name}:
            request["tool_choice"] = shapes.forced_tool(name)
        case {"type": kind}:
            request["tool_choice"] = "required" if kind == "any" else kind
    if (body.get("tool_choice") or {}).get("disable_parallel_tool_use"):
        request["parallel_tool_calls"] = False
    if output := (body.get("output_config") or {}).get("format") or body.get("output_format"):
        request["response_format"] = shapes.schema_format(output["schema"])
    return request


def _read_message(message: Json) -> Iterator[Message]:
    if isinstance(message["content"], str):
        yield {"role": message["role"], "content": message["content"]}
        return
    parts, calls = [], []
    for block in message["content"]:
        if block["type"] == "tool_use":
            calls.append(shapes.tool_call(block["id"], block["name"], block["input"]))
        elif block["type"] == "tool_result":
            result = _read_content(block.get("content") or "")
            yield shapes.tool_result(block["tool_use_id"], result, bool(block.get("is_error")))
        elif not block["type"].endswith("thinking"):
            parts.append(block)
    if calls:
        yield {"role": "assistant", "content": _read_content(parts) or None, "tool_calls": calls}
    elif parts:
        yield {"role": message["role"], "content": _read_content(parts)}


def _read_content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else shapes.content([_read_block(each) for each in content])


def _read_block(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"source": {"type": "text", "data": text}}:
            return shapes.text_part(text)
        case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
            return shapes.media_part(media_type, data)
        case {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
    return block


def system_prompts(body: Json) -> list[Slot]:
    return [(body, "system"), *shapes.system_slots(body["messages"])]


def add_system_prompt(body: Json, text: str) -> None:
    body["system"] = text


def read_reply(body: Json) -> Reply:
    blocks = body["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [shapes.tool_call(it["id"], it["name"], it["input"]) for it in blocks if it["type"] == "tool_use"]
    results = {block["tool_use_id"]: block.get("content") for block in blocks if "tool_use_id" in block}
    hosted = [
        ToolCall(
            name=block["name"], args=block["input"], result=results.get(block["id"]), call_id=block["id"]
        )
        for block in blocks
        if block["type"].endswith("_tool_use")
    ]
    stop = body.get("stop_reason")
    finish = _FINISHES.get(stop, stop) if stop else None
    return Reply(shapes.assistant(text, calls), finish, _read_usage(body.get("usage")), hosted)


def _read_usage(usage: Json | None) -> Usage | None:
    if not usage:
        return None
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    return Usage(
        input_tokens=usage["input_tokens"] + read + written,
        output_tokens=usage["output_tokens"],
        cached_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
    )


def write_reply(reply: Reply, model: str, reply_id: str) -> Json:
    message = reply.message or {}
    blocks = [shapes.text_part(text)] if (text := text_of(message)) else []
    calls = [
        {"type": "tool_use", "id": call_id, "name": name, "input": shapes.args_object(args)}
        for call_id, name, args in shapes.calls_of(message)
    ]
    stop = _STOPS.get(reply.finish_reason or "", "end_turn")
    usage = reply.usage or Usage()  # the SDKs cannot do without; the trace keeps it unknown
    return {
        "id": f"msg_{reply_id}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks + calls,
        "stop_reason": "tool_use" if calls and stop == "end_turn" else stop,
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
        },
    }


def finishes(event: Json) -> bool:
    return event.get("type") == "message_delta" and bool(event["delta"].get("stop_reason"))


def join(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event:
            case {"type": "message_start", "message": message}:
                body |= message
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = dict(block)
            case {"type": "content_block_delta", "index": index, "delta": {"citation": citation}}:
                blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), citation]
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                for key, text in delta.items():
                    if key != "type" and isinstance(text, str):
                        blocks[index][key] = (blocks[index].get(key) or "") + text
            case {"type": "message_delta", "delta": delta}:
                counted = {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
                body |= delta | {"usage": (body.get("usage") or {}) | counted}
    for block in blocks.values():
        if written := block.pop("partial_json", None):
            block["input"] = shapes.args_object(written)
    return body | {"content": list(blocks.values())}


def split(body: Json) -> list[Json | str]:
    stop = {key: body.get(key) for key in ("stop_reason", "stop_sequence")}
    begun: Json = body | dict.fromkeys(stop) | {"content": []}
    events: list[Json | str] = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(body["content"]):
        blank: Json = {key: "" for key in _TEXT_DELTAS if key in block}
        deltas = [{"type": _TEXT_DELTAS[key], key: block[key]} for key in blank]
        if "input" in block:
            blank["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": stop, "usage": body.get("usage")}
    return [*events, ending, {"type": "message_stop"}]
