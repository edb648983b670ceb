"""Captures calls made with httpx or httpx2, as OpenAI's, Anthropic's and Google's SDKs and litellm do."""

import datetime
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

import wrapt

from pytest_agenteval.capture.exchange import Answer, Exchange, finish, intercept
from pytest_agenteval.capture.placing import may_capture
from pytest_agenteval.capture.wire.formats import Address, address_of
from pytest_agenteval.threads import core

T = TypeVar("T")

_LENGTH = (b"content-length", b"transfer-encoding")
# These lead to an app in this process, whose own calls are the real ones even if it offers a chat API.
_INTO_AN_APP = ("ASGITransport", "WSGITransport", "_TestClientTransport")


class _Link:
    def __init__(self, httpx: Any, send: Callable[..., Any], request: Any) -> None:
        self.errors: tuple[type[Exception], ...] = (httpx.TransportError, httpx.DecodingError)
        self._httpx, self._send, self._request = httpx, send, request
        self._response: Any = None
        self._chunks: Any = None

    def _outgoing(self, url: str, content: bytes) -> Any:
        self._response, request = None, self._request
        if content is request.content and url == str(request.url):
            return request
        headers = [(name, value) for name, value in request.headers.raw if name.lower() not in _LENGTH]
        return self._httpx.Request(
            "POST", url, headers=headers, content=content, extensions=request.extensions
        )

    def response(self, answer: Answer, stream: Any) -> Any:
        if answer.untouched:
            return self._response
        body = {"stream": stream} if answer.content is None else {"content": answer.content}
        response = self._httpx.Response(answer.status, headers=answer.headers, request=self._request, **body)
        response.elapsed = datetime.timedelta()
        return response


class _BlockingLink(_Link):
    async def send(self, url: str, content: bytes) -> tuple[int, Mapping[str, str]]:
        self._response = self._send(self._outgoing(url, content))
        return self._response.status_code, self._response.headers

    async def read_all(self) -> bytes:
        return bytes(self._response.read())

    async def read(self) -> bytes:
        self._chunks = self._chunks or filter(None, self._response.iter_bytes())
        return next(self._chunks, b"")

    async def close(self) -> None:
        if self._response is not None:
            self._response.close()

    async def on_core(self, work: Coroutine[Any, Any, T]) -> T:
        return core.call(work)


class _AsyncLink(_Link):
    async def send(self, url: str, content: bytes) -> tuple[int, Mapping[str, str]]:
        self._response = await self._send(self._outgoing(url, content))
        return self._response.status_code, self._response.headers

    async def read_all(self) -> bytes:
        return bytes(await self._response.aread())

    async def read(self) -> bytes:
        self._chunks = self._chunks or self._response.aiter_bytes()
        async for chunk in self._chunks:
            if chunk:
                return bytes(chunk)
        return b""

    async def close(self) -> None:
        if self._response is not None:
            await self._response.aclose()

    async def on_core(self, work: Coroutine[Any, Any, T]) -> T:
        return await core.visit(work)


class _Body:
    """A streamed answer, as either kind of client reads it."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        while chunk := finish(self._exchange.read()):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._exchange.read():
            yield chunk

    def close(self) -> None:
        finish(self._exchange.close())

    async def aclose(self) -> None:
        await self._exchange.close()


def _model_address(client: Any, request: Any) -> Address | None:
    if request.method != "POST" or not may_capture() or type(client._transport).__name__ in _INTO_AN_APP:
        return None
    return address_of(str(request.url))


@functools.cache  # httpx2 can stand in for httpx under its name
def hook(httpx: Any) -> None:
    blocking_body = type("BlockingBody", (_Body, httpx.SyncByteStream), {})
    async_body = type("AsyncBody", (_Body, httpx.AsyncByteStream), {})

    def send(real: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if address := _model_address(client, request):
            link = _BlockingLink(httpx, real, request)
            if exchange := intercept(address, request.headers, request.read(), link):
                return link.response(exchange.start_blocking(), blocking_body(exchange))
        return real(request)

    async def send_async(real: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if address := _model_address(client, request):
            link = _AsyncLink(httpx, real, request)
            if exchange := intercept(address, request.headers, await request.aread(), link):
                return link.response(await exchange.start(), async_body(exchange))
        return await real(request)

    # Below `send`, so that the client's auth, redirects and event hooks also see what we answer ourselves.
    wrapt.wrap_function_wrapper(httpx.Client, "_send_single_request", send)
    wrapt.wrap_function_wrapper(httpx.AsyncClient, "_send_single_request", send_async)
