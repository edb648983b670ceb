"""A server on loopback through which another process's model calls are captured. It runs on the core loop."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from pytest_agenteval.capture.clients.for_aiohttp import Link
from pytest_agenteval.capture.exchange import Exchange
from pytest_agenteval.capture.placing import Watch
from pytest_agenteval.capture.providers import PROVIDERS
from pytest_agenteval.capture.wire.formats import address_of, request_in
from pytest_agenteval.llm import direct
from pytest_agenteval.redaction import hide_url

LARGEST_REQUEST = 256 * 2**20
_PER_HOP = (
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "content-encoding",
    "accept-encoding",
)
_NO_LIMIT = aiohttp.ClientTimeout(total=None, sock_connect=15)  # the agent's client has its own


@dataclass
class _Door:
    watch: Watch
    upstream: str


_doors: dict[str, _Door] = {}
_server: asyncio.Task[web.ServerRunner] | None = None


@asynccontextmanager
async def opened(watch: Watch) -> AsyncIterator[dict[str, str]]:
    """The environment variables that send a process's model calls to this run."""
    global _server
    _server = _server or asyncio.create_task(_start())
    port = (await asyncio.shield(_server)).addresses[0][1]
    environment: dict[str, str] = {}
    tokens = []
    for provider in PROVIDERS.values():
        if upstream := provider.address():
            hide_url(upstream)
            # Whoever knows the token can spend the run's budget, and with a swap the candidate's key.
            tokens.append(token := secrets.token_urlsafe(24))
            _doors[token] = _Door(watch, upstream)
            environment |= dict.fromkeys(provider.address_variables, f"http://127.0.0.1:{port}/{token}")
    for name in ("NO_PROXY", "no_proxy"):
        environment[name] = ",".join(
            filter(None, [os.environ.get(name, os.environ.get(name.swapcase())), "127.0.0.1"])
        )
    try:
        yield environment
    finally:
        for token in tokens:
            del _doors[token]


async def _start() -> web.ServerRunner:
    # It serves until the process ends. Between runs it has no doors, and answers 404 to everything.
    runner = web.ServerRunner(web.Server(_handle, access_log=None, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    return runner


async def _handle(incoming: web.BaseRequest) -> web.StreamResponse:
    token, _, rest = incoming.raw_path[1:].partition("/")
    if (door := _doors.get(token)) is None:
        return web.Response(status=404)
    base, _, query = door.upstream.partition("?")
    if base == PROVIDERS["anthropic"].usual_address and rest == "messages":
        rest = "v1/messages"  # some SDKs expect the version in the address that we gave them
    url = f"{base.rstrip('/')}/{rest.lstrip('/')}" + (("&" if "?" in rest else "?") + query if query else "")
    content = await incoming.clone(client_max_size=LARGEST_REQUEST).read()
    headers = {
        name.lower(): value for name, value in incoming.headers.items() if name.lower() not in _PER_HOP
    }

    async def send(url: str, content: bytes) -> aiohttp.ClientResponse:
        return await direct.session().request(
            incoming.method,
            URL(url, encoded=True),
            data=content or None,
            headers=headers,
            proxy=direct.proxy_for(base),
            timeout=_NO_LIMIT,
        )

    address = address_of(url) if incoming.method == "POST" else None
    if address and (request := request_in(address, content)):
        return await _answer(incoming, Exchange(door.watch, request, headers, Link(send)))
    try:
        async with await send(url, content) as reply:
            passed = {name: value for name, value in reply.headers.items() if name.lower() not in _PER_HOP}
            return web.Response(status=reply.status, headers=passed, body=await reply.read())
    except Link.errors as error:
        return web.Response(status=502, text=f"{hide_url(url)}: {type(error).__name__}")


async def _answer(incoming: web.BaseRequest, exchange: Exchange) -> web.StreamResponse:
    try:
        answer = await exchange.start()
        headers = {name: value for name, value in answer.headers.items() if name not in _PER_HOP}
        if answer.content is not None:
            return web.Response(status=answer.status, headers=headers, body=answer.content)
        response = web.StreamResponse(status=answer.status, headers=headers)
        try:
            await response.prepare(incoming)
            while chunk := await exchange.read():
                await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            if incoming.transport:  # else it was the agent that hung up
                incoming.transport.close()
        return response
    finally:
        await exchange.close()
