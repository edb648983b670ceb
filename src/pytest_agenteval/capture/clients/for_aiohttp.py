"""Captures calls made with aiohttp, as Google's async SDK does."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

import aiohttp
import wrapt
from aiohttp.base_protocol import BaseProtocol
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from pytest_agenteval.capture.exchange import Answer, Exchange, intercept
from pytest_agenteval.capture.placing import may_capture
from pytest_agenteval.capture.wire.formats import address_of
from pytest_agenteval.threads import core

T = TypeVar("T")


class Link:
    errors: tuple[type[Exception], ...] = (aiohttp.ClientError, TimeoutError)

    def __init__(self, post: Callable[[str, bytes], Awaitable[aiohttp.ClientResponse]]) -> None:
        self._post = post
        self._response: aiohttp.ClientResponse | None = None

    async def send(self, url: str, content: bytes) -> tuple[int, Mapping[str, str]]:
        self._response = await self._post(url, content)
        return self._response.status, self._response.headers

    async def read_all(self) -> bytes:
        assert self._response
        return await self._response.read()

    async def read(self) -> bytes:
        assert self._response
        return await self._response.content.readany()

    async def close(self) -> None:
        if self._response:
            self._response.release()

    async def on_core(self, work: Coroutine[Any, Any, T]) -> T:
        return await core.visit(work)


class _NoConnection(BaseProtocol):
    """What a StreamReader would pause and resume, if it read from a socket."""

    @property
    def connected(self) -> bool:
        return True

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, *_: Any, **__: Any) -> None:
        pass


class _Response(aiohttp.ClientResponse):
    """An answer with no connection behind it, which aiohttp's own constructor cannot make."""

    def __init__(self, request: aiohttp.ClientRequest, answer: Answer, exchange: Exchange) -> None:
        self._loop = asyncio.get_running_loop()
        self._cache, self._traces = {}, []
        self.method, self.status, self.reason = "POST", answer.status, ""
        self._url = self._real_url = request.url
        self._request_info = request.request_info
        self._headers = CIMultiDictProxy(CIMultiDict(answer.headers))
        self._raw_headers = tuple((name.encode(), value.encode()) for name, value in answer.headers.items())
        self._resolve_charset = lambda *_: "utf-8"
        self.content = aiohttp.StreamReader(_NoConnection(self._loop), 2**24, loop=self._loop)
        self._pumping = None
        if answer.content is None:
            self._pumping = asyncio.create_task(self._pump(exchange))
        else:
            self.content.feed_data(answer.content)
            self.content.feed_eof()

    async def _pump(self, exchange: Exchange) -> None:
        try:
            while chunk := await exchange.read():
                self.content.feed_data(chunk)
            self.content.feed_eof()
        except Exception as error:
            self.content.set_exception(error)
        finally:
            await exchange.close()

    def _notify_content(self) -> None:
        """The agent has closed or released the response."""
        if self._pumping and not self._loop.is_closed():
            self._pumping.cancel()
        super()._notify_content()


async def _middleware(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    async def post(url: str, content: bytes) -> aiohttp.ClientResponse:
        request.url = URL(url, encoded=True)
        await request.update_body(content)
        return await send(request)

    if (address := address_of(str(request.url))) and isinstance(request.body, aiohttp.Payload):
        exchange = intercept(address, request.headers, await request.body.as_bytes(), Link(post))
        if exchange:
            return _Response(request, await exchange.start(), exchange)
    return await send(request)


def hook(_: object) -> None:
    def send(real: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
        if (args[0] if args else kwargs["method"]).upper() == "POST" and may_capture():
            given = kwargs.get("middlewares")
            kwargs["middlewares"] = (*(session._middlewares if given is None else given), _middleware)
        return real(*args, **kwargs)

    wrapt.wrap_function_wrapper(aiohttp.ClientSession, "_request", send)
