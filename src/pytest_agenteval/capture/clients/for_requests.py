"""Captures calls made with requests."""

from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, TypeVar

import wrapt

from pytest_agenteval.capture.exchange import Answer, Exchange, finish, intercept
from pytest_agenteval.capture.placing import may_capture
from pytest_agenteval.capture.wire.formats import address_of
from pytest_agenteval.threads import core

T = TypeVar("T")


class _Link:
    def __init__(self, requests: Any, send: Callable[[Any], Any], request: Any) -> None:
        self.errors: tuple[type[Exception], ...] = (requests.RequestException,)
        self._requests, self._send, self._request = requests, send, request
        self._response: Any = None
        self._chunks: Iterator[bytes] | None = None

    async def send(self, url: str, content: bytes) -> tuple[int, Mapping[str, str]]:
        request = self._request.copy()
        request.url, request.body, request.headers["Content-Length"] = url, content, str(len(content))
        self._response = self._send(request)
        return self._response.status_code, self._response.headers

    async def read_all(self) -> bytes:
        return bytes(self._response.content)

    async def read(self) -> bytes:
        self._chunks = self._chunks or filter(None, self._response.iter_content(None))
        return next(self._chunks, b"")

    async def close(self) -> None:
        if self._response is not None:
            self._response.close()

    async def on_core(self, work: Coroutine[Any, Any, T]) -> T:
        return core.call(work)

    def response(self, answer: Answer, exchange: Exchange) -> Any:
        if answer.untouched:
            return self._response
        response = self._requests.Response()
        response.status_code, response.request, response.url = answer.status, self._request, self._request.url
        response.headers.update(answer.headers)
        response.encoding = self._requests.utils.get_encoding_from_headers(response.headers)
        response.raw = _Body(exchange, answer.content)
        return response


class _Body:
    """As much of a file as requests needs to read a reply from it."""

    def __init__(self, exchange: Exchange, content: bytes | None) -> None:
        self._exchange, self._content = exchange, content

    def read(self, *_: object, **__: object) -> bytes:
        if self._content is None:
            return finish(self._exchange.read())
        content, self._content = self._content, b""
        return content

    def close(self) -> None:
        finish(self._exchange.close())


def hook(requests: Any) -> None:
    def send(real: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs.pop("request")

        def send_one(prepared: Any) -> Any:
            return real(prepared, *args[1:], **kwargs)

        if request.method == "POST" and may_capture() and (address := address_of(request.url)):
            content = request.body.encode() if isinstance(request.body, str) else request.body
            link = _Link(requests, send_one, request)
            if isinstance(content, bytes) and (
                exchange := intercept(address, request.headers, content, link)
            ):
                return link.response(exchange.start_blocking(), exchange)
        return send_one(request)

    wrapt.wrap_function_wrapper(requests.adapters.HTTPAdapter, "send", send)
