"""Teaches the stand-in provider Responses, Gemini, embeddings and streaming, after their API references."""

import asyncio
import inspect
import json
import re
from dataclasses import dataclass

from aiohttp import web
from standin import Reply

KEYS = {"openai": "sk-openai-test-key", "anthropic": "sk-ant-test-key", "gemini": "gemini-test-key"}
QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_MODE": "PRODUCTION",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass
class Seen:
    """A request, whatever its format."""

    api: str
    model: str
    key: str
    system: str
    question: str  # the user's last message
    results: list  # of tools, as text
    tools: list  # their names
    request: object


def weather(seen):
    """Asks for the tool, then answers with all that it was told."""
    if seen.tools and not seen.results:
        return Reply(calls=[("get_weather", {"city": seen.question})], tokens=(100, 10))
    return Reply(f"{seen.model}|{seen.system}|{''.join(seen.results) or seen.question}", tokens=(200, 20))


class Apis:
    """Set `script` to a function, sync or async, from a Seen to text, a Reply or an aiohttp response."""

    def __init__(self, project, provider):
        self.script = weather
        self.seen = []
        self.compress = False
        self.between_events = None  # awaited with each event's number and the HTTP response
        self.provider = provider
        provider.answer = self._answer
        project.env |= QUIET | {"GEMINI_API_KEY": KEYS["gemini"], "GOOGLE_GEMINI_BASE_URL": provider.root}
        project.env["GEMINI_API_BASE"] = f"{provider.root}/v1beta"

    async def _answer(self, request):
        self.seen.append(seen := _read(request))
        if seen.api == "embeddings":
            data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
            return web.json_response({"data": data, "usage": {"prompt_tokens": 1000, "total_tokens": 1000}})
        reply = self.script(seen)
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.StreamResponse):
            return reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if seen.api in ("chat", "anthropic"):
            body = self.provider.bill(request, reply)
        else:
            self.provider.billed.append(reply.tokens)
            body = (_responses if seen.api == "responses" else _gemini)(seen, reply, len(self.seen))
        if not (request.body.get("stream") or "streamGenerate" in request.raw.path):
            response = web.json_response(body)
            if self.compress:
                response.enable_compression(web.ContentCoding.gzip)
            return response
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        if self.compress:
            response.enable_compression(web.ContentCoding.gzip)
        await response.prepare(request.raw)
        for number, event in enumerate(_EVENTS[seen.api](request.body, body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(
                f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
            )
            await (self.between_events(number, request) if self.between_events else asyncio.sleep(0.001))
        return response


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def _read(request):
    body, path, headers = request.body, request.raw.path, request.headers
    key = next(
        (headers[it] for it in ("x-api-key", "x-goog-api-key", "api-key", "authorization") if it in headers),
        "",
    )
    key, model = key.removeprefix("Bearer "), body.get("model")
    if named := re.search(r"/(?:models|deployments)/([^/:]+)", path):
        model = named[1]
    if "contents" in body:
        parts = [part for turn in body["contents"] for part in turn["parts"]]
        replies = [
            it["response"]
            for part in parts
            if (it := part.get("functionResponse") or part.get("function_response"))
        ]
        groups = [
            group.get("functionDeclarations") or group.get("function_declarations", [])
            for group in body.get("tools", [])
        ]
        system = _text((body.get("systemInstruction") or body.get("system_instruction") or {}).get("parts"))
        question = [part["text"] for part in parts if part.get("text")][-1]
        results = [str(next(iter(reply.values()))) for reply in replies]
        return Seen(
            "gemini",
            model,
            key,
            system,
            question,
            results,
            [it["name"] for each in groups for it in each],
            request,
        )
    api = "anthropic" if request.anthropic else path.rpartition("/")[2].replace("completions", "chat")
    items = body.get("messages") or body.get("input") or []
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    items = [item for item in items if isinstance(item, dict)]
    blocks = [block for item in items if isinstance(item.get("content"), list) for block in item["content"]]
    system = [body.get("system"), body.get("instructions")]
    system += [item["content"] for item in items if item.get("role") in ("system", "developer")]
    said = [text for item in items if item.get("role") == "user" and (text := _text(item["content"]))]
    results = [
        _text(each.get("output") or each["content"])
        for each in items + blocks
        if each.get("role") == "tool" or each.get("type") in ("tool_result", "function_call_output")
    ]
    tools = [tool.get("function", tool).get("name") for tool in body.get("tools") or []]
    return Seen(
        api, model, key, "".join(map(_text, system)), said[-1] if said else "", results, tools, request
    )


def _responses(seen, reply, number):
    output = [
        {
            "type": "function_call",
            "id": f"fc_{n}",
            "call_id": f"call_{n}",
            "name": name,
            "arguments": json.dumps(args),
        }
        for n, (name, args) in enumerate(reply.calls)
    ]
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
        )
    sent, made = reply.tokens
    usage = {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made}
    usage |= {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": seen.model,
        "status": "completed",
    }
    return head | {
        "output": output,
        "usage": usage,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _gemini(seen, reply, number):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls] or [
        {"text": reply.text}
    ]
    sent, made = reply.tokens
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": sent,
            "candidatesTokenCount": made,
            "totalTokenCount": sent + made,
        },
        "modelVersion": seen.model,
    }


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _chat_events(asked, body):
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    [choice] = body["choices"]
    deltas = [{"role": "assistant", "content": half} for half in _halves(choice["message"]["content"])]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        deltas.append(
            {
                "role": "assistant",
                "tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}],
            }
        )
        for half in _halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if asked.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


def _anthropic_events(asked, body):
    begun = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": body | begun}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            blank, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": it} for it in _halves(block["text"])],
            )
        else:
            halves = _halves(json.dumps(block["input"]))
            blank, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": it} for it in halves]
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _responses_events(asked, body):
    yield {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"], "content_index": 0}
        yield at | {
            "type": "response.output_item.added",
            "item": item | ({"content": []} if "content" in item else {"arguments": ""}),
        }
        for half in _halves(item.get("arguments")):
            yield at | {"type": "response.function_call_arguments.delta", "delta": half}
        for part in item.get("content", []):
            yield at | {"type": "response.content_part.added", "part": part | {"text": ""}}
            yield from (
                at | {"type": "response.output_text.delta", "delta": it} for it in _halves(part["text"])
            )
        yield at | {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": body}


def _gemini_events(asked, body):
    [candidate] = body["candidates"]
    if text := candidate["content"]["parts"][0].get("text"):
        first, candidate["content"]["parts"][0]["text"] = _halves(text)
        yield {
            "candidates": [{"content": {"role": "model", "parts": [{"text": first}]}}],
            "usageMetadata": {"promptTokenCount": 1},
        }
    yield body


_EVENTS = {
    "chat": _chat_events,
    "anthropic": _anthropic_events,
    "responses": _responses_events,
    "gemini": _gemini_events,
}
