"""Makes our own model calls: for an `Agent`, a judge or a simulated user."""

import copy
import importlib
import sys
from typing import Any

from pytest_agenteval.errors import Invalid, did_you_mean
from pytest_agenteval.llm import prices, translator
from pytest_agenteval.llm.gate import Call
from pytest_agenteval.llm.live import this_run
from pytest_agenteval.llm.messages import usage_from_chat
from pytest_agenteval.llm.misses import Miss
from pytest_agenteval.llm.routes import Route, route_for
from pytest_agenteval.records import Message, ModelCall, Role
from pytest_agenteval.suite.schema import Model
from pytest_agenteval.threads import core

_REPLY_ONLY = ("annotations", "audio")


def check_model(model: Model, budgeted: bool) -> None:
    if model.provider != "openai" and model.provider not in prices.providers():
        raise Invalid(
            f'{model.at("provider")}: unknown provider "{model.provider}"'
            f"{did_you_mean(model.provider, prices.providers())}"
            " (for a server that speaks OpenAI's format, use provider OpenAI with `api_base`)"
        )
    if budgeted and not prices.is_priced(model):
        raise Invalid(
            f'{model.at()}: the price of "{model.provider}/{model.model}" is not known, so the budget cannot hold;'
            " check the name, or add `pricing: {input_per_million: …, output_per_million: …}` (0 if it is free)"
        )


def warm_up(model: Model) -> None:
    """Import what its calls will need. In a run that would use up the agent's time, and race its threads."""
    if route_for(model, {"tools": []}, {}).direct:
        importlib.import_module("pytest_agenteval.llm.direct")
    else:
        translator.import_now()


async def chat(model: Model, request: dict[str, Any], role: Role = "agent") -> ModelCall:
    """One model call for the current run. Raises Refused or RunError."""
    settings = {name: value for name, value in (request | model.params).items() if value is not None}
    return await core.visit(_chat(model, settings, role))


async def _chat(model: Model, request: dict[str, Any], role: Role) -> ModelCall:
    live = this_run()
    request.pop("stream", None)
    headers = request.pop("extra_headers", {})
    route = route_for(model, request, headers)
    if not route.direct and live.recorded is None:
        with live.clock.excused():
            await translator.load()
    call = Call(live, model, request, role, host=route.host, key_hint=route.key_variable)
    try:
        while not await call.begin():
            try:
                body = await _send(model, route, request)
                reply, finish_reason = _answer_in(body)
            except Miss as miss:
                await call.failed(miss)
            else:
                usage = usage_from_chat(body.get("usage"), body.get("service_tier"))
                return call.done(reply, finish_reason, usage, body.get("model"))
    finally:
        call.cancel()
    return call.step


async def _send(model: Model, route: Route, request: dict[str, Any]) -> Any:
    if route.problem:
        raise Miss("barred", route.problem)
    if not route.direct:
        settings = {"api_base": route.base, "api_key": route.key, "extra_headers": route.headers}
        return await translator.complete(
            copy.deepcopy(request) | {"model": f"{model.provider}/{model.model}", "timeout": model.timeout_s},
            **{name: value for name, value in settings.items() if value},
        )
    from pytest_agenteval.llm import direct

    body: dict[str, Any] = {"model": model.model, **request}
    body |= body.pop("extra_body", {})
    if "max_tokens" in body and prices.facts(model).get("supports_reasoning") and model.provider == "openai":
        body["max_completion_tokens"] = body.pop("max_tokens")  # its reasoning models refuse the older name
    headers = ({"Authorization": f"Bearer {route.key}"} if route.key else {}) | route.headers
    return await direct.complete(route.chat_url, headers, body, model.timeout_s)


def _answer_in(body: Any) -> tuple[Message, str | None]:
    try:
        choice = body["choices"][0]
        # Fields of the provider's own, such as signed reasoning, must go back with the next request.
        reply = {
            name: value for name, value in choice["message"].items() if value and name not in _REPLY_ONLY
        }
    except (LookupError, TypeError, AttributeError):
        raise Miss("lost", f"the reply holds no message: {str(body)[:300]}") from None
    return {"role": "assistant", "content": None if "tool_calls" in reply else ""} | reply, choice.get(
        "finish_reason"
    )


async def close() -> None:
    """Close the connections, so that nothing complains at exit."""
    if direct := sys.modules.get("pytest_agenteval.llm.direct"):
        await direct.close()
    await translator.close()
