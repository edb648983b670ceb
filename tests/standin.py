"""A stand-in model provider on loopback, which speaks OpenAI's and Anthropic's wire formats."""

import asyncio
import contextlib
import inspect
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Reply:
    """What the model says. `calls` are (tool name, arguments), and `tokens` (input, output)."""

    text: str | None = None
    calls: list = field(default_factory=list)
    tokens: tuple | None = (10, 5)
    finish: str | None = None


@dataclass
class Request:
    body: dict
    headers: dict
    raw: web.Request

    @property
    def anthropic(self):
        return self.raw.path.endswith("/messages")

    @property
    def model(self):
        return self.body["model"]

    @property
    def text(self):
        """Everything in it, for `in`."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def step(self):
        """How many times the model has spoken so far."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])


def refusal(status, message="refused", code=None, **headers):
    body = {"type": "error", "error": {"message": message, "type": code or "error", "code": code}}
    return web.json_response(
        body, status=status, headers={k.replace("_", "-"): v for k, v in headers.items()}
    )


class Provider:
    """Set `answer` to a function, sync or async, from a Request to text, a Reply or an aiohttp response."""

    def __init__(self):
        self.answer = lambda request: "ok"
        self.latency_s = 0
        self.requests = []
        self.billed = []  # (input, output) tokens of each Reply
        self.in_flight = self.peak = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.root = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.url = f"{self.root}/v1"

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _handle(self, raw):
        request = Request(json.loads(await raw.read() or "{}"), raw.headers, raw)
        self.requests.append(request)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            reply = self.answer(request)
            if inspect.isawaitable(reply):
                reply = await reply
            if isinstance(reply, web.StreamResponse):
                return reply
            await asyncio.sleep(self.latency_s)
            return web.json_response(self.bill(request, reply))
        finally:
            self.in_flight -= 1

    def once_in_flight(self, count, answer):
        """An `answer` that holds all replies back until `count` requests are in flight, or 30 s have passed."""
        full = asyncio.Event()

        async def held(request):
            if self.in_flight >= count:
                full.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(full.wait(), 30)
            full.set()
            return answer(request)

        return held

    async def break_off(self, request, how):
        """Fail a request by a `stall`, a `dropped` connection or `half` a reply."""
        response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": "500"})
        while how == "stall" and request.raw.transport:
            await asyncio.sleep(0.2)
        if how == "half":
            await response.prepare(request.raw)
            await response.write(b'{"choices": [{"message": {"content": "o')
        if request.raw.transport:
            request.raw.transport.close()
        return response

    def bill(self, request, reply):
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        self.billed.append(reply.tokens)
        return (_anthropic if request.anthropic else _openai)(request, reply)


def _openai(request, reply):
    message = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{request.step}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
            }
            for n, (name, args) in enumerate(reply.calls)
        ]
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request.model}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if reply.tokens:
        sent, made = reply.tokens
        body["usage"] = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
    return body


def _anthropic(request, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{request.step}_{n}", "name": name, "input": args}
        for n, (name, args) in enumerate(reply.calls)
    ]
    stop = "max_tokens" if reply.finish == "length" else "tool_use" if reply.calls else "end_turn"
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model}
    body |= {"content": content, "stop_reason": stop, "stop_sequence": None}
    if reply.tokens:
        body["usage"] = {"input_tokens": reply.tokens[0], "output_tokens": reply.tokens[1]}
    return body


# $1 a million input tokens and $2 a million output tokens, so that sums can be done by hand.
PRICED = {
    "provider": "OpenAI",
    "model": "standin",
    "pricing": {"input_per_million": 1, "output_per_million": 2},
}
ECHO_AGENT = {"system_prompt": "Answer.", "prompt": "{text}"}


def numbered_cases(count, **fields):
    return [{"id": f"c{n}", "input": {"text": f"question {n}."}, **fields} for n in range(count)]


def billed_usd(provider):
    return sum(sent + 2 * made for sent, made in provider.billed) / 1e6
