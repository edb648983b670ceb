"""Embedding calls of OpenAI and Google, which are counted and replayed, but never swapped."""

from pytest_agenteval.capture.wire import gemini
from pytest_agenteval.capture.wire.shapes import Json, Reply
from pytest_agenteval.records import Usage


def read_request(body: Json) -> Json:
    asked = {key: value for key, value in body.items() if key not in ("model", "user")}
    return asked if "input" in asked else {"input": asked}


def read_reply(body: Json) -> Reply:
    tokens = (body.get("usage") or {}).get("prompt_tokens")
    return Reply(usage=gemini.read_usage(body) if tokens is None else Usage(input_tokens=tokens))
