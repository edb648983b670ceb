"""Takes one of an agent's model calls through the gate, whichever HTTP library made it.

It is written once, as coroutines. With a blocking library they never suspend, and `finish` runs them.
"""

import json
import uuid
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from pytest_agenteval.capture.placing import Watch, model_traffic, place
from pytest_agenteval.capture.plan import plan_call
from pytest_agenteval.capture.providers import PROVIDERS
from pytest_agenteval.capture.wire.formats import MISSHAPEN, Address, Request, request_in
from pytest_agenteval.capture.wire.shapes import Json, Reply
from pytest_agenteval.capture.wire.stream import Stream
from pytest_agenteval.errors import Refused, RunError
from pytest_agenteval.llm import client
from pytest_agenteval.llm.gate import Call
from pytest_agenteval.llm.live import current
from pytest_agenteval.llm.misses import Miss, ProviderError, miss_from_response
from pytest_agenteval.llm.translator import miss_from_exception
from pytest_agenteval.records import Message, ModelCall
from pytest_agenteval.redaction import hide, redact
from pytest_agenteval.threads import core, users

T = TypeVar("T")

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# These describe bytes on the wire, and we hand on what was decoded from them.
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


class Link(Protocol):
    """The agent's own client, with its proxies, certificates and time-outs. It holds one reply at a time."""

    errors: tuple[type[Exception], ...]  # how it reports trouble with the network

    async def send(self, url: str, content: bytes) -> tuple[int, Mapping[str, str]]: ...
    async def read_all(self) -> bytes: ...

    async def read(self) -> bytes:
        """The next decoded chunk, or nothing at the end."""

    async def close(self) -> None: ...
    async def on_core(self, work: Coroutine[Any, Any, T]) -> T: ...


@dataclass(repr=False)
class Answer:
    """What the agent gets. With no `content`, that comes piece by piece from `Exchange.read`."""

    status: int
    headers: dict[str, str]
    content: bytes | None
    untouched: bool = False  # it is the link's own reply, read to its end


class Exchange:
    def __init__(self, watch: Watch, request: Request, headers: Mapping[str, str], link: Link) -> None:
        self._watch, self._request, self._link = watch, request, link
        self._keys = {headers[name].removeprefix("Bearer ") for name in _KEY_HEADERS if name in headers}
        self._call: Call | None = None
        self._kept: list[Message] = []
        self._stream: Stream | None = None
        self._streaming = False  # the gate still waits to hear how the stream ended
        self._ask_for_usage = request.lacks_usage
        self._last: Answer | None = None

    async def start(self) -> Answer:
        try:
            return await self._link.on_core(self._open()) or await self._send_until_answered()
        except Refused as refused:
            return _error(402, f"this call was not sent: {refused}")
        except ProviderError as error:
            last = self._last or _error(error.status or 502, error.message)
            return Answer(last.status, last.headers | {"x-should-retry": "false"}, last.content)
        except RunError as error:
            return _error(400, str(error))
        except BaseException:
            _on_core_soon(self._cancel)
            raise

    def start_blocking(self) -> Answer:
        self._watch.live.blocks_loop |= users.is_here
        return finish(self.start())

    async def _open(self) -> Answer | None:
        """On the core loop. Gives the answer where that does not come from the agent's own provider."""
        watch, request = self._watch, self._request
        current.set(watch.live)
        for key in self._keys:
            hide(key)
        plan = plan_call(watch, request, self._keys)
        self._kept = plan.kept
        if plan.elsewhere:
            step = await client.chat(plan.model, plan.asked)
            if step.reply:
                watch.dialogue.keep_reasoning(step.reply)
            return self._answer_with(step)
        address = request.address
        self._call = Call(
            watch.live,
            plan.model,
            plan.asked,
            watch.role,
            host=address.base,
            key_hint=PROVIDERS[address.provider].key_variable if address.provider in PROVIDERS else "",
            embedding=address.embedding,
        )
        return self._answer_with(self._call.step) if await self._call.begin() else None

    def _answer_with(self, step: ModelCall) -> Answer:
        request, wire = self._request, self._request.address.format
        if step.wire and step.wire["format"] == wire.NAME:
            body = step.wire["body"]
            reply = request.read_reply(body)
        else:
            reply = Reply(step.reply, step.finish_reason, step.usage)
            body = wire.write_reply(reply, step.model, uuid.uuid4().hex)
        self._note(reply, body)
        content_type, content = request.render(body)
        return Answer(200, {"content-type": content_type}, content)

    async def _send_until_answered(self) -> Answer:
        while True:
            try:
                return await self._send()
            except Miss as miss:
                await self._link.close()
                await self._link.on_core(self._try_again(miss))

    async def _try_again(self, miss: Miss) -> None:
        assert self._call
        if self._ask_for_usage and miss.status in (400, 422) and "stream_options" in miss.message:
            self._ask_for_usage, miss.retry = False, True
        await self._call.failed(miss)
        self._last = None
        await self._call.begin()

    async def _send(self) -> Answer:
        request, link = self._request, self._link
        content = request.encoded()
        if self._ask_for_usage:
            options = (request.body.get("stream_options") or {}) | {"include_usage": True}
            content = json.dumps(request.body | {"stream_options": options}).encode()
        token = model_traffic.set(True)
        try:
            status, received = await link.send(request.address.url, content)
            headers = {
                name.lower(): value for name, value in received.items() if name.lower() not in _FRAMING
            }
            if status == 200 and "event-stream" in headers.get("content-type", ""):
                choices = request.body.get("n") or 1
                self._stream = Stream(request.address.format, hide_usage=self._ask_for_usage, choices=choices)
                self._streaming = True
                self._watch.open_streams.add(self._cut_short)
                return Answer(status, headers, None)
            content = await link.read_all()
        except link.errors as error:
            raise _miss_from(error) from None
        finally:
            model_traffic.reset(token)
        if not 200 <= status < 300:
            self._last = Answer(status, headers, content)
            raise miss_from_response(status, headers, content.decode(errors="replace"))
        try:
            body = request.whole_reply(content)
            failed = body.get("error")
        except MISSHAPEN:
            raise Miss("lost", f"the reply is not a JSON object: {content[:200]!r}") from None
        if failed:  # as some gateways do, with status 200
            raise miss_from_response(502, {}, content.decode(errors="replace"))
        _on_core_soon(self._done, body)
        return Answer(status, headers, content, untouched=True)

    async def read(self) -> bytes:
        """The next bytes of a streamed answer, or nothing at its end."""
        stream, ready = self._stream, b""
        assert stream
        # An agent may stop reading once the model has stopped, so that event waits for the usage behind it.
        while not stream.drained and (not ready or (stream.finishing and self._streaming)):
            try:
                ready += stream.feed(await self._link.read())
            except self._link.errors as error:
                if not stream.finishing:
                    await self._break_off(f"the stream broke off: {error!r}")
                    raise
                ready += stream.feed(b"")
            if self._streaming and stream.error:
                await self._break_off(f"the stream ended in an error: {json.dumps(stream.error)[:600]}")
            elif self._streaming and stream.ended and not stream.finishing:
                await self._break_off("the stream ended before the reply did")
            elif self._streaming and stream.ended:
                self._streaming = False
                _on_core_soon(self._done, stream.body())
        return ready

    async def _break_off(self, why: str) -> None:
        """The agent has seen part of the reply, so it cannot be asked for again."""
        assert self._call
        if not self._streaming:
            return
        self._streaming = False
        with suppress(ProviderError):
            await self._link.on_core(self._call.failed(Miss("lost", why, retry=False)))

    async def close(self) -> None:
        """The agent is done with a streamed answer, at its end or before."""
        if self._streaming:
            _on_core_soon(self._cut_short)
        await self._link.close()

    def _cut_short(self) -> None:
        assert self._stream
        self._streaming = False
        # Usage in the middle of a stream is not what the provider will bill.
        self._done(self._stream.body(), whole=False)

    def _done(self, body: Json, whole: bool = True) -> None:
        self._watch.open_streams.discard(self._cut_short)
        if self._call is None or self._call not in self._watch.live.sending:
            return  # the gate has heard of its end already
        reply = self._request.read_reply(body)
        served_by = body.get("model") or body.get("modelVersion")
        step = self._call.done(reply.message, reply.finish_reason, reply.usage if whole else None, served_by)
        # The Responses API repeats the request's tools, which the trace has, and which can hold tokens.
        kept = body | {"tools": []} if "tools" in body else body
        step.wire = {"format": self._request.address.format.NAME, "body": kept}
        self._note(reply, body)

    def _note(self, reply: Reply, body: Json) -> None:
        if reply.message and self._watch.role == "agent":
            self._watch.dialogue.answered(reply.message, reply.hosted)
            if self._kept and body.get("id"):
                self._watch.dialogue.store(body["id"], [*self._kept, reply.message])

    def _cancel(self) -> None:
        if self._call:
            self._call.cancel()


def intercept(address: Address, headers: Mapping[str, str], content: bytes, link: Link) -> Exchange | None:
    """The exchange for a request made in this process, if it is an agent's model call."""
    if (request := request_in(address, content)) and (watch := place()):
        return Exchange(watch, request, headers, link)
    return None


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Run a step of an exchange whose link blocks."""
    try:
        work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a blocking link suspended")


def _on_core_soon(callback: Callable[..., None], *args: Any) -> None:
    # The agent need not wait: its own result takes the same queue to the core loop, and so comes later.
    core.loop.call_soon_threadsafe(callback, *args)


def _miss_from(error: Exception) -> Miss:
    outcome = "unreachable" if "NewConnectionError" in str(error) else miss_from_exception(error).outcome
    return Miss("lost" if outcome == "failed" else outcome, f"{type(error).__name__}: {error}")


def _error(status: int, message: str) -> Answer:
    """An error in a shape that every SDK reads. They would retry an exception, but not this."""
    error = {"type": "agenteval_error", "code": status, "message": redact(f"pytest-agenteval: {message}")}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return Answer(status, headers, json.dumps({"type": "error", "error": error}).encode())
