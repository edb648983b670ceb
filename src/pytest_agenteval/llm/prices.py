"""What a model can do and what it costs, from the tables that litellm ships, read without importing it."""

import functools
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

from pytest_agenteval.records import Usage
from pytest_agenteval.suite.schema import Model

# Assumed of a model that the table does not know.
MOST_OUTPUT_TOKENS = 128_000
# Images and documents are billed by pixels and pages, which their size in bytes does not bound.
MOST_ATTACHMENT_TOKENS = 50_000

INPUT, OUTPUT = "input_cost_per_token", "output_cost_per_token"
CACHED, REASONING = "cache_read_input_token_cost", "output_cost_per_reasoning_token"
WRITE, WRITE_1H = "cache_creation_input_token_cost", "cache_creation_input_token_cost_above_1hr"

Row = dict[str, Any]


@functools.cache
def _bundled(name: str) -> bytes:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("litellm is not installed")
    return Path(spec.origin).with_name(name).read_bytes()


@functools.cache
def providers() -> list[str]:
    return list(json.loads(_bundled("provider_endpoints_support_backup.json"))["providers"])


def table_row(key: str) -> Row:
    # Parsing the whole table takes 70 ms and 25 MB; finding one row in its text takes 2 ms.
    table = _bundled("model_prices_and_context_window_backup.json")
    opening = f"\n    {json.dumps(key)}: ".encode()
    if (start := table.rfind(opening)) < 0:
        return {}
    row: Row = json.loads(table[start + len(opening) : table.index(b"\n    }", start)] + b"}")
    return table_row(row["alias_of"]) if "alias_of" in row else row


@functools.cache
def _row(provider: str, name: str) -> Row:
    family = provider.removesuffix("_chat")
    if row := table_row(f"{family}/{name}"):
        return row
    # The same model costs something else when another provider serves it.
    row = table_row(name)
    return row if row.get("litellm_provider", "").startswith(family) else {}


def facts(model: Model) -> Row:
    return _row(model.provider, model.model)


def supports_schema(model: Model) -> bool:
    """A model that the table lacks is usually on llama.cpp, vLLM or Ollama, which all take a schema."""
    row = facts(model)
    return bool(row.get("supports_response_schema")) if row else True


def context_tokens(model: Model) -> int | None:
    return facts(model).get("max_input_tokens")


def is_priced(model: Model) -> bool:
    return _rates(model, facts(model), 0, None) is not None


def cost_usd(model: Model, usage: Usage | None, served_by: str | None = None) -> float | None:
    """`served_by` is the model that the reply names, which prices a deployment with a name of its own."""
    if usage is None:
        return None
    row = facts(model) or (_row(model.provider, served_by) if served_by else {})
    if (rates := _rates(model, row, usage.input_tokens, usage.service_tier)) is None:
        return None
    return (
        max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0) * rates[INPUT]
        + usage.cached_tokens * rates[CACHED]
        + (usage.cache_write_tokens - usage.cache_write_1h_tokens) * rates[WRITE]
        + usage.cache_write_1h_tokens * rates[WRITE_1H]
        + (usage.output_tokens - usage.reasoning_tokens) * rates[OUTPUT]
        + usage.reasoning_tokens * rates[REASONING]
    )


def worst_cost_usd(model: Model, request: dict[str, Any]) -> float | None:
    """The most that this request can cost: a token is at least a byte, and the reply stops at its limit."""
    row, text = facts(model), json.dumps(request)
    attachments = text.count('"type": "image_url"') + text.count('"type": "file"')
    sent = len(text) + attachments * MOST_ATTACHMENT_TOKENS
    if request.get("previous_response_id"):  # the provider adds a history that we cannot see
        sent = max(sent, row.get("max_input_tokens", MOST_OUTPUT_TOKENS))
    made = (
        request.get("max_completion_tokens")
        or request.get("max_tokens")
        or row.get("max_output_tokens")
        or MOST_OUTPUT_TOKENS
    )
    if (rates := _rates(model, row, sent, request.get("service_tier"))) is None:
        return None
    replies: int = made * (request.get("n") or 1)
    return sent * max(rates[INPUT], rates[WRITE], rates[WRITE_1H]) + replies * max(
        rates[OUTPUT], rates[REASONING]
    )


def _rates(model: Model, row: Row, input_tokens: int, service_tier: str | None) -> dict[str, float] | None:
    """USD for a token of each kind, or None where the price is not known."""
    if pricing := model.pricing:
        rates = {INPUT: pricing.input_per_million / 1e6, OUTPUT: pricing.output_per_million / 1e6}
        if pricing.cached_input_per_million is not None:
            rates[CACHED] = pricing.cached_input_per_million / 1e6
        # `pricing` names no price for cache writes, so the provider's surcharge on input applies.
        usual = {INPUT: 1, WRITE: 1.25, WRITE_1H: 2} if model.provider == "anthropic" else row
        if usual.get(INPUT):
            rates |= {
                kind: rates[INPUT] * usual[kind] / usual[INPUT]
                for kind in (WRITE, WRITE_1H)
                if usual.get(kind)
            }
    else:
        rates = _table_rates(row, input_tokens, service_tier)
    if INPUT not in rates or OUTPUT not in rates:
        return None
    write = rates.get(WRITE) or rates[INPUT]
    return {CACHED: rates[INPUT], REASONING: rates[OUTPUT], WRITE_1H: write} | rates | {WRITE: write}


def _table_rates(row: Row, input_tokens: int, service_tier: str | None) -> dict[str, float]:
    if tiers := [tier for tier in row.get("tiered_pricing", []) if tier.get("range", [0])[0] <= input_tokens]:
        row = row | tiers[-1]
    passed = [size for size in _long_context_sizes(tuple(row)) if input_tokens > size * 1000]
    long, service = f"_above_{max(passed)}k_tokens" if passed else "", f"_{service_tier}"
    rates = {}
    for kind in (INPUT, OUTPUT, CACHED, WRITE, WRITE_1H, REASONING):
        for key in (kind, kind + service, kind + long, kind + long + service):  # the most specific wins
            if row.get(key) is not None:
                rates[kind] = row[key]
    return rates


@functools.cache
def _long_context_sizes(keys: tuple[str, ...]) -> list[int]:
    return [int(found[1]) for key in keys if (found := re.fullmatch(rf"{INPUT}_above_(\d+)k_tokens", key))]
