"""Sends a chat request to an endpoint that speaks OpenAI's format, with nothing to translate."""

import functools
import urllib.request
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from pytest_agenteval import jsonbytes
from pytest_agenteval.llm.misses import Miss, miss_from_response

_session: aiohttp.ClientSession | None = None


def session() -> aiohttp.ClientSession:
    """The core loop's connections. Pass `proxy=proxy_for(url)` with each request."""
    global _session
    if _session is None:
        connector = aiohttp.TCPConnector(limit=0)  # the limiter decides
        _session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return _session


async def close() -> None:
    global _session
    if _session is not None:
        closing, _session = _session, None
        await closing.close()


@functools.cache
def proxy_for(url: str) -> str | None:
    # aiohttp's `trust_env` would look this up again for each request, in a thread.
    parts = urlsplit(url)
    return (
        None if urllib.request.proxy_bypass(parts.netloc) else urllib.request.getproxies().get(parts.scheme)
    )


async def complete(url: str, headers: dict[str, str], request: dict[str, Any], timeout_s: float) -> Any:
    try:
        async with session().post(
            url,
            data=jsonbytes.encode(request),
            headers={"Content-Type": "application/json", **headers},
            proxy=proxy_for(url),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=timeout_s, sock_connect=15),
        ) as response:
            body = await response.read()
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Miss("unreachable", str(error)) from None
    except TimeoutError:
        raise Miss("timeout", f"no reply within {timeout_s:g} s") from None
    except ValueError as error:
        raise Miss("barred", f"the request cannot be sent: {type(error).__name__}: {error}") from None
    except aiohttp.ClientError as error:
        raise Miss("lost", f"the connection broke: {error}") from None
    if response.status != 200:
        raise miss_from_response(response.status, response.headers, body.decode(errors="replace"))
    try:
        return jsonbytes.decode(body)
    except ValueError:
        raise Miss("lost", f"the reply is not JSON: {body[:200]!r}") from None
