"""Puts the candidate's system prompt and model into an agent's request."""

import os
from collections.abc import Collection
from urllib.parse import quote, unquote

from pytest_agenteval.capture.placing import Watch
from pytest_agenteval.capture.providers import PROVIDERS
from pytest_agenteval.capture.wire import shapes
from pytest_agenteval.capture.wire.formats import Address, Request, address_of
from pytest_agenteval.capture.wire.shapes import Json, Slot
from pytest_agenteval.errors import RunError
from pytest_agenteval.llm import prices
from pytest_agenteval.llm.messages import text_of
from pytest_agenteval.llm.routes import OPENAI, route_for
from pytest_agenteval.records import Message
from pytest_agenteval.suite.schema import Model

# These name something that only the agent's own provider has.
_KEPT_THERE = (
    "previous_response_id",
    "conversation",
    "prompt",
    "background",
    "cached_content",
    "container",
    "mcp_servers",
    "web_search_options",
    "modalities",
    "input",
)
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id")


def applies(watch: Watch, request: Request) -> bool:
    limited_to = watch.spec.swap
    return not request.address.embedding and (limited_to is None or request.model in limited_to)


def swap_prompt(watch: Watch, request: Request) -> None:
    variant, applied = watch.live.candidate.variant, watch.live.applied
    if (prompt := variant.system_prompt) is None:
        return
    if "system_prompt" in applied and watch.replaced_prompt is None:
        return  # the agent read it from `run`, and puts it where it wants it
    wire = request.address.format
    slots = [(holder, key) for holder, key in wire.system_prompts(request.body) if _text_at((holder, key))]
    if variant.replaces is not None:
        changed = [_replace_within(slot, variant.replaces, prompt) for slot in slots]
        if not any(changed):
            return
        watch.replaced_prompt = variant.replaces
    elif slots:
        for slot in slots:
            _replace_whole(watch, slot, prompt)
    elif watch.replaced_prompt:
        return  # a side call with no prompt of its own, such as for a title
    else:
        wire.add_system_prompt(request.body, prompt)
        watch.replaced_prompt = ""
    applied.add("system_prompt")
    request.content = None


def _text_at(slot: Slot) -> str:
    return text_of({"content": slot[0].get(slot[1])})


def _replace_within(slot: Slot, old: str, new: str) -> bool:
    holder, key = slot
    if isinstance(holder[key], list):
        return sum(_replace_within((part, "text"), old, new) for part in holder[key] if "text" in part) > 0
    # A YAML block ends in a line break that the agent's text need not have.
    old = old if old in holder[key] else old.strip()
    if not old or old not in holder[key]:
        return False
    holder[key] = holder[key].replace(old, new)
    return True


def _replace_whole(watch: Watch, slot: Slot, prompt: str) -> None:
    holder, key = slot
    own = _text_at(slot)
    if watch.replaced_prompt not in (None, own):
        first = repr(watch.replaced_prompt[:80]) if watch.replaced_prompt else "none at all"
        raise RunError(
            "swap",
            f"the agent sends several different system prompts ({first}, then {own[:80]!r}), so it is not"
            f' clear which one variant "{watch.live.candidate.variant.name}" stands for; give the variant'
            " `replaces: <the text to replace>`, or the agent `swap: [<model>]`",
        )
    watch.replaced_prompt = own
    # The last part carries the mark that has the prompt cached.
    holder[key] = [holder[key][-1] | {"text": prompt}] if isinstance(holder[key], list) else prompt


def stays(model: Model, request: Request) -> bool:
    """Whether the model is served where the request was going anyway, so that its own key may go along."""
    address = request.address
    if model.provider != address.provider or model.api_key_env or "extra_headers" in model.params:
        return False
    route = route_for(model, request.body, {})
    chat_only = address.operation == "chat/completions" and model.model != request.model
    if model.provider == "openai" and chat_only and not route.direct:
        return False
    bases = [route.host] if "://" in route.host else []
    if not model.api_base and model.provider in PROVIDERS and (named := PROVIDERS[model.provider].address()):
        bases.append(named)
    if not bases:
        return address.known_host
    return any(unquote(address.url).startswith(base.rstrip("/") + "/") for base in bases)


def swap_model(model: Model, request: Request) -> None:
    address, body = request.address, request.body
    if address.model:
        request.address = _renamed(address, model.model)
    if "model" in body or not address.model:
        body["model"] = model.model
    params = dict(model.params)
    params |= params.pop("extra_body", {})
    params.pop("stream", None)
    limit = params.pop("max_completion_tokens", None) or params.pop("max_tokens", None)
    if address.operation == "chat/completions":
        limit = limit or body.get("max_completion_tokens") or body.get("max_tokens")
        # OpenAI's reasoning models refuse the older name.
        reasons = model.provider in ("openai", "azure") and prices.facts(model).get("supports_reasoning")
        name = "max_completion_tokens" if reasons or "max_completion_tokens" in body else "max_tokens"
        body.pop("max_tokens", None)
    else:
        name = "max_tokens" if "max_tokens" in address.format.PARAMS else "max_completion_tokens"
    shapes.write_params(body, address.format.PARAMS, params | ({name: limit} if limit else {}))
    request.content = None


def _renamed(address: Address, model: str) -> Address:
    path, mark, query = address.url.partition("?")
    after = ":" if address.format.NAME == "gemini" else "/"
    head, _, tail = unquote(path).rpartition(f"/{address.model}{after}")
    renamed = address_of(f"{head}/{quote(model, safe='')}{after}{tail}{mark}{query}")
    if renamed is None:
        raise RunError("swap", f'"{model}" cannot be the name of a model at {address.base}')
    return renamed


def for_other_provider(model: Model, asked: Json, address: Address, keys: Collection[str]) -> Json:
    """The chat request to send to `model`, with its own key, in place of the agent's."""
    obstacles = [f"`{name}`" for name in _KEPT_THERE if asked.get(name) not in (None, False, ["text"])]
    obstacles += [f"the tool {tool.get('type')}" for tool in asked.get("tools", ()) if "function" not in tool]
    obstacles += [part for message in asked.get("messages", ()) for part in _foreign_parts(message)]
    if obstacles:
        raise RunError(
            "swap",
            f"the agent's request cannot go to {model.provider}/{model.model}, since only {address.provider}"
            f" knows {', '.join(dict.fromkeys(obstacles))}; compare models of that provider, or leave this"
            " call out with `swap: [<model>]` on the agent",
        )
    route = route_for(model, asked, {})
    by_default = not model.api_key_env and route.host in (OPENAI, model.provider) and not model.api_base
    if by_default and os.environ.get(route.key_variable) in keys:
        raise RunError(
            "swap",
            f"{route.key_variable} holds the key that the agent sends to {address.base}, so it is not sent to"
            f" {route.host}; give the model `api_base` to stay there, or `api_key_env` for a key of its own",
        )
    unused = () if asked.get("tools") else ("tools", "tool_choice", "parallel_tool_calls")
    request = {
        key: value for key, value in asked.items() if key not in (*_KEPT_THERE, *unused, "service_tier")
    }
    limit = request.pop("max_completion_tokens", None) or request.pop("max_tokens", None)
    if limit and "max_completion_tokens" not in model.params:
        request["max_tokens"] = min(limit, prices.facts(model).get("max_output_tokens") or limit)
    return request | {"messages": [_portable(message) for message in asked["messages"]]}


def _foreign_parts(message: Message) -> list[str]:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return [
        f"content of type {part.get('type')}"
        for part in parts
        if part.get("type") not in ("text", "image_url", "input_audio")
        and "file_data" not in part.get("file", ())
    ]


def _portable(message: Message) -> Message:
    kept = {key: message[key] for key in _MESSAGE_KEYS if key in message}
    return kept | {"role": "system"} if kept.get("role") == "developer" else kept
