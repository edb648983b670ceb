"""OpenAI's Responses API."""

from collections.abc import Iterator

from pytest_agenteval.capture.wire import shapes
from pytest_agenteval.capture.wire.shapes import Json, Reply, Slot
from pytest_agenteval.llm.messages import text_of
from pytest_agenteval.records import Message, ToolCall, Usage

NAME = "responses"
PARAMS = {
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
} | {
    name: name
    for name in (
        "temperature",
        "top_p",
        "parallel_tool_calls",
        "previous_response_id",
        "conversation",
        "prompt",
        "background",
        "service_tier",
    )
}
_CALLS = ("function_call", "custom_tool_call")


def read_request(body: Json) -> Json:
    messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    given = body.get("input") or []
    messages += [{"role": "user", "content": given}] if isinstance(given, str) else _read_items(given)
    request = {"messages": messages} | shapes.read_params(body, PARAMS)
    if tools := body.get("tools"):
        request["tools"] = [_read_tool(tool) for tool in tools]
        if choice := body.get("tool_choice"):
            named = isinstance(choice, dict) and choice["type"] == "function"
            request["tool_choice"] = shapes.forced_tool(choice["name"]) if named else choice
    match (body.get("text") or {}).get("format"):
        case {"type": "json_schema", **schema}:
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        case {"type": "json_object"}:
            request["response_format"] = {"type": "json_object"}
    return request


def _read_tool(tool: Json) -> Json:
    if tool["type"] == "function":
        return shapes.function_tool(tool, tool.get("parameters"))
    return {key: value for key, value in tool.items() if key not in ("authorization", "headers")}


def _read_items(items: list[Json]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        kind = item.get("type") or "message"
        if kind in _CALLS:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(_read_call(item))
        elif kind.removesuffix("_output") in _CALLS:
            messages.append(shapes.tool_result(item["call_id"], _read_content(item["output"])))
        elif kind == "message" and "role" in item:
            role = "system" if item["role"] == "developer" else item["role"]
            messages.append({"role": role, "content": _read_content(item.get("content") or "")})
        elif kind != "reasoning":
            messages.append({"role": "assistant", "content": [item]})
    return messages


def _read_call(item: Json) -> Json:
    return shapes.tool_call(item["call_id"], item["name"], item.get("arguments", item.get("input")))


def _read_content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else shapes.content([_read_part(part) for part in content])


def _read_part(part: Json) -> Json:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return shapes.text_part(text)
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "input_file", "file_data": str(data)}:
            return {"type": "file", "file": {"filename": part.get("filename"), "file_data": data}}
    return part


def system_prompts(body: Json) -> list[Slot]:
    items = body["input"] if isinstance(body.get("input"), list) else []
    return [(body, "instructions"), *shapes.system_slots(items)]


def add_system_prompt(body: Json, text: str) -> None:
    body["instructions"] = text


def read_reply(body: Json) -> Reply:
    text, calls, hosted = "", [], []
    for item in body["output"]:
        if item["type"] == "message":
            text += "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
        elif item["type"] in _CALLS:
            calls.append(_read_call(item))
        elif item["type"].endswith("_call"):
            hosted.append(_read_hosted(item))
    cut = (body.get("incomplete_details") or {}).get("reason")
    finish = "length" if cut == "max_output_tokens" else cut or ("tool_calls" if calls else "stop")
    return Reply(shapes.assistant(text, calls), finish, _read_usage(body), hosted)


def _read_hosted(item: Json) -> ToolCall:
    args = item.get("action") or {key: item[key] for key in ("queries", "code") if key in item}
    return ToolCall(
        name=item.get("name") or item["type"].removesuffix("_call"),
        args=shapes.parse_args(item["arguments"]) if isinstance(item.get("arguments"), str) else args,
        result=item.get("output") or item.get("outputs") or item.get("results"),
        call_id=item.get("id"),
    )


def _read_usage(body: Json) -> Usage | None:
    if not (usage := body.get("usage")):
        return None
    sent = usage.get("input_tokens_details") or {}
    return Usage(
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        cached_tokens=sent.get("cached_tokens") or 0,
        cache_write_tokens=sent.get("cache_write_tokens") or 0,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
        service_tier=body.get("service_tier"),
    )


def write_reply(reply: Reply, model: str, reply_id: str) -> Json:
    message = reply.message or {}
    output: list[Json] = []
    if text := text_of(message):
        part = {"type": "output_text", "text": text, "annotations": []}
        output.append({"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": [part]})
    output += [
        {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": args}
        for call_id, name, args in shapes.calls_of(message)
    ]
    cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish_reason or "")
    return {
        "id": f"resp_{reply_id}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": cut} if cut else None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _write_usage(reply.usage) if reply.usage else None,
    }


def _write_usage(usage: Usage) -> Json:
    sent = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": sent,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }


def finishes(event: Json) -> bool:
    return event.get("type") in ("response.completed", "response.incomplete", "response.failed")


def join(events: list[Json]) -> Json:
    body: Json = {"output": []}
    items = []
    for event in events:
        body |= event.get("response") or {}
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
    return body | {"output": body["output"] or items}


def split(body: Json) -> list[Json | str]:
    begun: Json = body | {"status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "created", "response": begun}, {"type": "in_progress", "response": begun}]
    for index, item in enumerate(body["output"]):
        events += [event | {"output_index": index} for event in _item_events(item)]
    events.append({"type": body.get("status") or "completed", "response": body})
    return [
        event | {"type": f"response.{event['type']}", "sequence_number": number}
        for number, event in enumerate(events)
    ]


def _item_events(item: Json) -> Iterator[Json]:
    at = {"item_id": item.get("id")}
    if item["type"] == "function_call":
        yield {"type": "output_item.added", "item": item | {"arguments": ""}}
        yield at | {"type": "function_call_arguments.delta", "delta": item["arguments"]}
        yield at | {
            "type": "function_call_arguments.done",
            "arguments": item["arguments"],
            "name": item["name"],
        }
    elif item["type"] == "message":
        yield {"type": "output_item.added", "item": item | {"content": []}}
        for index, part in enumerate(item["content"]):
            key = "refusal" if part["type"] == "refusal" else "text"
            here = at | {"content_index": index}
            yield here | {"type": "content_part.added", "part": part | {key: ""}}
            yield here | {"type": f"{part['type']}.delta", "delta": part[key], "logprobs": []}
            yield here | {"type": f"{part['type']}.done", key: part[key], "logprobs": []}
            yield here | {"type": "content_part.done", "part": part}
    else:
        yield {"type": "output_item.added", "item": item}
    yield {"type": "output_item.done", "item": item}
