"""Pieces of OpenAI's chat format, to and from which every other format is translated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.records import Message, ToolCall, Usage
from pytest_agenteval.templates import as_text

Json = dict[str, Any]
# Where a system prompt stands in a request: a mapping and its key. The value is text, or parts with "text".
Slot = tuple[Json, str]


@dataclass(slots=True)
class Reply:
    message: Message | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    hosted: list[ToolCall] = field(default_factory=list)  # tools that the provider ran, such as web search


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def media_part(media_type: str, base64: str) -> Json:
    url = f"data:{media_type};base64,{base64}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": media_type.replace("/", "."), "file_data": url}}


def content(parts: list[Json]) -> str | list[Json]:
    """A message's content: plain text, unless it holds anything else."""
    if all(part.get("type") == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def assistant(text: str, calls: list[Json]) -> Message:
    message: Message = {"role": "assistant", "content": text or (None if calls else "")}
    return message | {"tool_calls": calls} if calls else message


def tool_call(call_id: str, name: str, args: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": as_text(args)}}


def tool_result(call_id: str, result: Any, failed: bool = False) -> Message:
    message = {"role": "tool", "tool_call_id": call_id, "content": result}
    return message | {"is_error": True} if failed else message


def function_tool(declared: Json, parameters: Json | None) -> Json:
    function = {key: declared[key] for key in ("name", "description", "strict") if declared.get(key)}
    schema = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": function | {"parameters": schema}}


def forced_tool(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def calls_of(message: Message) -> list[tuple[str, str, str]]:
    """The id, name and arguments, as text, of each tool call in a message."""
    calls = []
    for call in message.get("tool_calls") or ():
        named = call.get("function") or call.get("custom") or {}
        args = named.get("arguments", named.get("input"))
        calls.append((call.get("id") or "", named.get("name") or "", as_text(args or "{}")))
    return calls


def parse_args(text: str) -> Any:
    """A tool call's arguments, or their text where that is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def args_object(text: str) -> Json:
    """For formats in which arguments can only be an object. The tool then rejects what was not one."""
    args = parse_args(text)
    return args if isinstance(args, dict) else {"unreadable_arguments": text}


def read_params(body: Json, paths: Mapping[str, str]) -> Json:
    """The settings of a request under their chat names. `paths` gives each one's dotted place in `body`."""
    params = {}
    for name, path in paths.items():
        value: Any = body
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            params[name] = value
    return params


def write_params(body: Json, paths: Mapping[str, str], params: Json) -> None:
    for name, value in params.items():
        *parents, last = paths.get(name, name).split(".")
        holder = body
        for key in parents:
            holder[key] = holder.get(key) or {}
            holder = holder[key]
        holder[last] = value
        if value is None:  # which is how a suite takes out a setting that its model refuses
            del holder[last]


def system_slots(messages: list[Json]) -> list[Slot]:
    return [(each, "content") for each in messages if each.get("role") in ("system", "developer")]
