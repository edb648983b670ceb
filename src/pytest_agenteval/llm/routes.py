"""Where a model's requests go, with which key, and whether they need translating on the way."""

import os
from dataclasses import dataclass
from typing import Any

from pytest_agenteval.llm import prices
from pytest_agenteval.redaction import hide, hide_url
from pytest_agenteval.suite.schema import Model
from pytest_agenteval.templates import fill_environment

OPENAI = "https://api.openai.com/v1"
OLLAMA = "http://localhost:11434"

# The providers that speak OpenAI's chat format: the stem of their variables, and their usual address.
_DIRECT = {
    "openai": ("OPENAI", OPENAI),
    "ollama": ("OLLAMA", OLLAMA),
    "ollama_chat": ("OLLAMA", OLLAMA),
    "hosted_vllm": ("HOSTED_VLLM", None),
    "lm_studio": ("LM_STUDIO", None),
    "llamafile": ("LLAMAFILE", "http://127.0.0.1:8080/v1"),
    "openai_like": ("OPENAI_LIKE", None),
}


@dataclass(repr=False)
class Route:
    direct: bool
    base: str | None  # None leaves it to litellm, as for the key
    host: str  # the base without its secrets, for messages
    key: str | None
    key_variable: str
    headers: dict[str, str]
    problem: str | None  # why nothing can be sent

    @property
    def chat_url(self) -> str:
        path, mark, query = (self.base or "").partition("?")
        return f"{path.rstrip('/').removesuffix('/chat/completions')}/chat/completions{mark}{query}"


def route_for(model: Model, request: dict[str, Any], headers: dict[str, str]) -> Route:
    """Read from the environment at each call, since a fixture may have set it."""
    direct = model.provider in _DIRECT
    stem, usual = _DIRECT.get(model.provider, (model.provider.upper(), None))
    from_environment = os.environ.get(f"{stem}_BASE_URL") or os.environ.get(f"{stem}_API_BASE")
    base, problem = (from_environment or usual) if direct else None, None
    try:
        base = fill_environment(model.api_base) if model.api_base else base
        headers = {name: fill_environment(value) for name, value in headers.items()}
    except KeyError as missing:
        problem = f"the environment variable {missing.args[0]} is not set"
    if stem == "OLLAMA" and base:
        base = base.rstrip("/").removesuffix("/v1") + "/v1"

    key_variable = model.api_key_env or f"{stem}_API_KEY"
    key = os.environ.get(key_variable, "").strip() if direct or model.api_key_env else None
    for secret in (key or "", *headers.values()):
        hide(secret)
    if not key and (model.api_key_env or base == OPENAI):
        problem = "no key is set"
    if direct and not base:
        problem = f"it has no address: set `api_base` or {stem}_API_BASE"
    host = hide_url(address) if (address := base or from_environment) else model.provider
    return Route(
        direct and not _needs_responses_api(model, request, base),
        base,
        host,
        key,
        key_variable,
        headers,
        problem,
    )


def _needs_responses_api(model: Model, request: dict[str, Any], base: str | None) -> bool:
    """Some of OpenAI's models have no chat API, and its newer ones take tools with reasoning only there."""
    row = prices.facts(model) if model.provider == "openai" else {}
    return row.get("mode") == "responses" or (
        base == OPENAI and "tools" in request and "reasoning_modes" in row
    )
