"""Google's generateContent, on the Gemini API and on Vertex AI."""

import functools
from typing import Any

from pydantic.alias_generators import to_camel

from pytest_agenteval.capture.wire import shapes
from pytest_agenteval.capture.wire.shapes import Json, Reply, Slot
from pytest_agenteval.llm.messages import text_of
from pytest_agenteval.records import Message, Usage
from pytest_agenteval.templates import as_text

NAME = "gemini"
PARAMS = {
    "max_tokens": "generationConfig.maxOutputTokens",
    "temperature": "generationConfig.temperature",
    "top_p": "generationConfig.topP",
    "stop": "generationConfig.stopSequences",
    "seed": "generationConfig.seed",
    "n": "generationConfig.candidateCount",
    "cached_content": "cachedContent",
}
_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_FINISHES = {reason: finish for finish, reason in _REASONS.items()}
_camel_name = functools.lru_cache(maxsize=256)(to_camel)


def _camel(mapping: Json | None) -> Json:
    """Google takes each of its own keys in either spelling, and SDKs mix them."""
    return {_camel_name(key): value for key, value in (mapping or {}).items() if value is not None}


def _listed(value: Any) -> list[Json]:
    """Google takes a list of one without its brackets."""
    return [_camel(each) for each in (value if isinstance(value, list) else [value] if value else [])]


def read_request(body: Json) -> Json:
    body = _camel(body)
    config = body["generationConfig"] = _camel(body.get("generationConfig"))
    system = [_read_part(part) for part in _listed(body.get("systemInstruction", {}).get("parts"))]
    messages = [{"role": "system", "content": shapes.content(system)}] if system else []
    request = {"messages": messages + _read_contents(body["contents"])} | shapes.read_params(body, PARAMS)
    if tools := [tool for group in _listed(body.get("tools")) for tool in _read_tools(group)]:
        request["tools"] = tools
        match _camel(_camel(body.get("toolConfig")).get("functionCallingConfig")):
            case {"mode": "ANY", "allowedFunctionNames": [name]}:
                request["tool_choice"] = shapes.forced_tool(name)
            case {"mode": "ANY" | "NONE" as mode}:
                request["tool_choice"] = "required" if mode == "ANY" else "none"
    if schema := config.get("responseJsonSchema") or _json_schema(config.get("responseSchema")):
        request["response_format"] = shapes.schema_format(schema)
    elif config.get("responseMimeType") == "application/json":
        request["response_format"] = {"type": "json_object"}
    if media := [kind.lower() for kind in config.get("responseModalities", ()) if kind.upper() != "TEXT"]:
        request["modalities"] = media
    return request


def _read_contents(contents: Any) -> list[Message]:
    # Gemini needs no ids for calls, and frameworks make up random ones. Ours go by place, so that the same
    # dialogue gives the same request.
    messages: list[Message] = []
    unanswered: dict[str, Json] = {}
    for turn in _listed(contents):
        parts: list[Json] = []
        calls: dict[str, Json] = {}
        for part in _listed(turn.get("parts")):
            if call := part.get("functionCall"):
                calls[f"call_{len(messages)}_{len(calls)}"] = call
            elif result := part.get("functionResponse"):
                messages.append(_read_result(_answered(unanswered, result), result.get("response")))
            elif not part.get("thought") and part.keys() - {"thoughtSignature"}:
                parts.append(_read_part(part))
        if calls:
            made = [shapes.tool_call(ours, it["name"], it.get("args") or {}) for ours, it in calls.items()]
            messages.append(
                {"role": "assistant", "content": shapes.content(parts) or None, "tool_calls": made}
            )
            unanswered |= calls
        elif parts:
            role = "assistant" if turn.get("role") == "model" else "user"
            messages.append({"role": role, "content": shapes.content(parts)})
    return messages


def _answered(unanswered: dict[str, Json], result: Json) -> str:
    """Take out the call that a result is for: the one with its id, or else the first with its name."""
    named = [ours for ours, call in unanswered.items() if call["name"] == result["name"]]
    ours = min(named, key=lambda each: unanswered[each].get("id") != result.get("id"), default="")
    unanswered.pop(ours, None)
    return ours


def _read_result(call_id: str, response: Any) -> Message:
    """A result must be an object here, so SDKs wrap what the tool returned."""
    match list(response.items()) if isinstance(response, dict) else None:
        case [("result" | "output" | "return_value" | "error" as key, value)]:
            return shapes.tool_result(call_id, as_text(value), failed=key == "error")
    return shapes.tool_result(call_id, as_text(response))


def _read_part(part: Json) -> Json:
    if "text" in part:
        return shapes.text_part(part["text"])
    if inline := _camel(part.get("inlineData")):
        # Google's SDK writes base64 in its URL-safe form.
        return shapes.media_part(inline["mimeType"], inline["data"].replace("-", "+").replace("_", "/"))
    return part | {"type": next(iter(part), "empty")}


def _read_tools(group: Json) -> list[Json]:
    functions = [
        shapes.function_tool(each, each.get("parametersJsonSchema") or _json_schema(each.get("parameters")))
        for each in _listed(group.get("functionDeclarations"))
    ]
    return functions + [{"type": name} for name in group if name != "functionDeclarations"]


def _json_schema(schema: Json | None) -> Json:
    """Google's own kind of schema as JSON Schema."""
    result = _camel(schema)
    result.pop("propertyOrdering", None)
    nullable = result.pop("nullable", False)
    if isinstance(kind := result.get("type"), str):
        result["type"] = [kind.lower(), "null"] if nullable else kind.lower()
    if "properties" in result:
        result["properties"] = {name: _json_schema(each) for name, each in result["properties"].items()}
    if "items" in result:
        result["items"] = _json_schema(result["items"])
    if "anyOf" in result:
        result["anyOf"] = [_json_schema(each) for each in result["anyOf"]]
    return result


def system_prompts(body: Json) -> list[Slot]:
    instruction = _camel(body).get("systemInstruction")
    if instruction and isinstance(instruction.get("parts"), dict):
        return [(instruction["parts"], "text")]
    return [(instruction, "parts")] if instruction else []


def add_system_prompt(body: Json, text: str) -> None:
    body.pop("system_instruction", None)
    body["systemInstruction"] = {"parts": [{"text": text}]}


def read_reply(body: Json) -> Reply:
    blocked = (body.get("promptFeedback") or {}).get("blockReason")
    candidate: Json = {"finishReason": "SAFETY"} if blocked else body["candidates"][0]
    parts = _listed((candidate.get("content") or {}).get("parts"))
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    asked = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [shapes.tool_call(call.get("id", ""), call["name"], call.get("args") or {}) for call in asked]
    reason = candidate.get("finishReason")
    finish = "tool_calls" if calls else _FINISHES.get(reason, reason.lower()) if reason else None
    return Reply(shapes.assistant(text, calls), finish, read_usage(body))


def read_usage(body: Json) -> Usage | None:
    usage = body.get("usageMetadata") or {}
    if "promptTokenCount" not in usage:
        return None
    thoughts = usage.get("thoughtsTokenCount", 0)
    return Usage(
        input_tokens=usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0),
        output_tokens=usage.get("candidatesTokenCount", 0) + thoughts,
        cached_tokens=usage.get("cachedContentTokenCount", 0),
        reasoning_tokens=thoughts,
    )


def write_reply(reply: Reply, model: str, reply_id: str) -> Json:
    message = reply.message or {}
    parts: list[Json] = [{"text": text}] if (text := text_of(message)) else []
    parts += [
        {"functionCall": {"id": call_id, "name": name, "args": shapes.args_object(args)}}
        for call_id, name, args in shapes.calls_of(message)
    ]
    candidate = {"index": 0, "content": {"role": "model", "parts": parts or [{"text": ""}]}}
    finish = {"finishReason": _REASONS.get(reply.finish_reason or "", "STOP")}
    body: Json = {"candidates": [candidate | finish], "modelVersion": model, "responseId": reply_id}
    if usage := reply.usage:
        body["usageMetadata"] = {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
        }
    return body


def finishes(event: Json) -> bool:
    blocked = (event.get("promptFeedback") or {}).get("blockReason")
    return bool(blocked) or any(each.get("finishReason") for each in event.get("candidates") or ())


def join(events: list[Json]) -> Json:
    body: Json = {}
    candidates: dict[int, Json] = {}
    for event in events:
        body |= event
        for piece in event.get("candidates") or ():
            candidate = candidates.setdefault(
                piece.get("index", 0), {"content": {"role": "model", "parts": []}}
            )
            candidate |= {key: value for key, value in piece.items() if key != "content"}
            parts = candidate["content"]["parts"]
            for part in (piece.get("content") or {}).get("parts") or ():
                if parts and "text" in part and part.keys() == parts[-1].keys() <= {"text", "thought"}:
                    parts[-1]["text"] += part["text"]
                else:
                    parts.append(dict(part))
    return body | {"candidates": list(candidates.values())}


def split(body: Json) -> list[Json | str]:
    return [body]
