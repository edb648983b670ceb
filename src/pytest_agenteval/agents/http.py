"""An agent behind a URL, asked by one POST for each answer."""

import asyncio
import contextlib
import functools
import json
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.http_usage import Meter, note_messages
from pytest_agenteval.agents.outside import given_to, read_output
from pytest_agenteval.agents.subject import Subject, Turn
from pytest_agenteval.errors import AgentFailure, Problems, RunError, did_you_mean
from pytest_agenteval.llm.misses import Miss, miss_from_response
from pytest_agenteval.redaction import hide, hide_url
from pytest_agenteval.suite.limits import MAX_OUTPUT_CHARS
from pytest_agenteval.suite.matching import pick
from pytest_agenteval.suite.schema import Candidate, CaseSpec, HttpSpec, Suite
from pytest_agenteval.templates import as_text, fill, fill_environment, placeholders, variables

SOURCE = "the agent's server"
MOST_TRIES = {"unreachable": 3, "throttled": 30}

# What `body` may name beside the input's fields, and the attribute of `run` that has it.
_OF_RUN = {"run_id": "id"} | {
    name: name for name in ("case_id", "input", "messages", "model", "system_prompt", "config")
}
_PUBLIC_HEADERS = ("accept", "accept-language", "content-type", "user-agent")
# The request never reached the agent: the suite's address or key is wrong.
_MISDIRECTED = (301, 302, 303, 307, 308, 401, 403, 404, 405, 407)


def prepare_http(suite: Suite, candidates: list[Candidate]) -> Subject:
    spec = suite.spec.agent.http
    assert spec
    Problems([*_address_problems(suite, spec), *_body_problems(suite, spec, candidates)]).raise_any()
    meter = Meter()

    @contextlib.asynccontextmanager
    async def start(run: RunContext, case: CaseSpec) -> AsyncIterator[Turn]:
        if run._live.recorded is not None:
            raise RunError("replay", "an http agent's model calls are not seen; use --eval-rescore instead")
        yield functools.partial(_ask, spec, meter, run)

    return Subject(start=start, identity=json.dumps([spec.url, spec.body, spec.output], default=str))


def _address_problems(suite: Suite, spec: HttpSpec) -> Iterator[str]:
    texts = [
        (spec.at("url"), spec.url),
        *((spec.at("headers", name), it) for name, it in spec.headers.items()),
    ]
    unset = [(where, name) for where, text in texts for name in variables(text) if name not in os.environ]
    for where, name in [] if suite.spec.fixtures else unset:
        yield f"{where}: the environment variable {name} is not set; set it, or list the fixture that does"
    if not unset and not fill_environment(spec.url).lower().startswith(("http://", "https://")):
        yield f'{spec.at("url")}: "{spec.url.partition("?")[0]}" is no URL; begin it with http:// or https://'


def _body_problems(suite: Suite, spec: HttpSpec, candidates: list[Candidate]) -> Iterator[str]:
    names = set(placeholders(json.dumps(spec.body, ensure_ascii=False)))
    for name in sorted(names - _OF_RUN.keys()):
        if case := next((each for each in suite.cases if name not in _fields(each.input)), None):
            near = did_you_mean(name, [*_fields(case.input), *_OF_RUN])
            yield f'{spec.at("body")}: case "{case.id}" has no input for {{{name}}}{near}'
    if suite.spec.kind == "conversation" and spec.body is not None and "messages" not in names:
        yield f'{spec.at("body")}: the agent would never see the conversation; add `messages: "{{messages}}"`'
    for variant in (
        each.variant for each in candidates if each.variant.agent_config and "config" not in names
    ):
        yield f'{variant.at("agent_config")}: it would never reach the agent; put "{{config}}" in `body`'
    if case := next((each for each in suite.cases if each.files), None):
        yield f"{case.where}: files cannot be sent to an http agent; put their content or URL in `input`"


def _fields(given: Any) -> dict[str, Any]:
    return given if isinstance(given, dict) else {}


def _filled(body: Any, run: RunContext) -> Any:
    if isinstance(body, dict):
        return {key: _filled(value, run) for key, value in body.items()}
    if isinstance(body, list):
        return [_filled(value, run) for value in body]
    if not isinstance(body, str):
        return body
    fields = _fields(run.input)
    values = {
        name: fields[name] if name in fields else getattr(run, _OF_RUN[name]) for name in placeholders(body)
    }
    alone = body[1:-1]  # a placeholder by itself keeps its value's type
    return values[alone] if body == f"{{{alone}}}" and alone in values else fill(body, values)


async def _ask(spec: HttpSpec, meter: Meter, run: RunContext) -> Any:
    url, headers = _address(spec)
    content = json.dumps(given_to(run) if spec.body is None else _filled(spec.body, run)).encode()
    async with meter.charging(run._live) as bill:
        try:
            status, received = await _post_once(url, headers, content, run)
        except RunError:
            bill.waive()
            raise
        reply = read_output(received)
        bill.read(_fields(reply), note_messages(run._live.trace, _fields(reply)), failed=status >= 300)
    if status >= 300:
        raise AgentFailure("runtime_error", f"{hide_url(url)} answered {status}: {as_text(reply)[:2000]}")
    try:
        return pick(reply, spec.output)
    except LookupError as missing:
        message = f'the reply has nothing at "{spec.output}" ({missing}): {as_text(reply)[:500]}'
        raise AgentFailure("runtime_error", message) from None


def _address(spec: HttpSpec) -> tuple[str, dict[str, str]]:
    try:
        url = fill_environment(spec.url)
        headers = {name.lower(): fill_environment(value).strip() for name, value in spec.headers.items()}
    except KeyError as missing:
        raise RunError(SOURCE, f"the environment variable {missing.args[0]} is not set") from None
    for name in (name for text in (spec.url, *spec.headers.values()) for name in variables(text)):
        if not (urlsplit(url).netloc in os.environ[name] or os.environ[name] in urlsplit(url).netloc):
            hide(os.environ[name])
    for name in headers.keys() - _PUBLIC_HEADERS:
        hide(headers[name])
    hide_url(url)
    return url, {"content-type": "application/json"} | headers


async def _post_once(url: str, headers: dict[str, str], content: bytes, run: RunContext) -> tuple[int, bytes]:
    """An agent's work may have effects, so a request is sent again only where it surely was not taken."""
    tries = 0
    while True:
        try:
            return await _post(url, headers, content)
        except Miss as miss:
            tries += 1
            if tries >= MOST_TRIES.get(miss.outcome, 1):
                raise RunError(SOURCE, f"{hide_url(url)}: {miss.message}") from None
            with run._live.clock.excused():
                await asyncio.sleep(max(miss.retry_after_s, min(0.1 * 2**tries, 5)))


async def _post(url: str, headers: dict[str, str], content: bytes) -> tuple[int, bytes]:
    import aiohttp

    from pytest_agenteval.llm import direct

    received = bytearray()
    try:
        async with direct.session().post(
            url,
            data=content,
            headers=headers,
            proxy=direct.proxy_for(url),
            allow_redirects=False,  # the headers are for this address alone
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=15),
        ) as response:
            while len(received) <= MAX_OUTPUT_CHARS and (chunk := await response.content.readany()):
                received += chunk
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Miss("unreachable", str(error)) from None
    except ValueError as error:
        raise Miss("barred", f"the request cannot be sent: {type(error).__name__}") from None
    except aiohttp.ClientError as error:
        raise AgentFailure("runtime_error", f"the connection to {hide_url(url)} broke: {error}") from None
    if response.status in (429, *_MISDIRECTED):
        raise miss_from_response(response.status, response.headers, received.decode(errors="replace"))
    return response.status, bytes(received)
