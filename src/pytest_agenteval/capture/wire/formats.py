"""Tells a model call from other traffic, and which format it is in."""

import functools
import json
import re
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from pytest_agenteval import jsonbytes
from pytest_agenteval.capture.wire import anthropic, chat, embeddings, gemini, responses, sse
from pytest_agenteval.capture.wire.shapes import Json, Reply, Slot
from pytest_agenteval.redaction import hide_url

# What reading JSON of an unforeseen shape raises. That must never break a call that would have worked.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError)


class Format(Protocol):
    """What each module of this package provides."""

    NAME: str
    PARAMS: dict[str, str]  # the chat name of a setting, and its dotted place in this format's request

    def read_request(self, body: Json) -> Json: ...
    def system_prompts(self, body: Json) -> list[Slot]: ...
    def add_system_prompt(self, body: Json, text: str) -> None: ...
    def read_reply(self, body: Json) -> Reply: ...
    def write_reply(self, reply: Reply, model: str, reply_id: str) -> Json: ...

    def finishes(self, event: Json) -> bool:
        """Whether this event of a stream says that the model has stopped."""

    def join(self, events: list[Json]) -> Json:
        """The body that a stream's reply would have had in one piece."""

    def split(self, body: Json) -> list[Json | str]:
        """The reverse of `join`."""


_OPERATION = re.compile(
    r"(?:/deployments/(?P<deployment>[^/]+))?/(?P<openai>chat/completions|responses|embeddings)/?$"
    r"|/v1/(?P<anthropic>messages)/?$"
    r"|/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):"
    r"(?P<google>generateContent|streamGenerateContent|embedContent|batchEmbedContents)$"
)
# Each operation's format, and the keys of which a real request has at least one.
_OPERATIONS: dict[str, tuple[Format, set[str]]] = {
    "chat/completions": (chat, {"messages"}),
    "responses": (responses, {"input", "prompt"}),
    "embeddings": (chat, {"input"}),
    "messages": (anthropic, {"messages"}),
    "generateContent": (gemini, {"contents"}),
    "streamGenerateContent": (gemini, {"contents"}),
    "embedContent": (gemini, {"content"}),
    "batchEmbedContents": (gemini, {"requests"}),
}
# By the end of a host's name, as litellm's price list names them. Any other counts as its format's maker.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "aiplatform.googleapis.com": "vertex_ai",
    ".azure.com": "azure",
    "api.cerebras.ai": "cerebras",
    "api.deepinfra.com": "deepinfra",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks_ai",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.perplexity.ai": "perplexity",
    "api.together.ai": "together_ai",
    "api.together.xyz": "together_ai",
    "api.x.ai": "xai",
    "openrouter.ai": "openrouter",
}


@dataclass(frozen=True, repr=False)
class Address:
    """What a URL says of the call that is sent to it."""

    url: str
    base: str  # up to the operation, without secrets
    operation: str
    provider: str
    known_host: bool
    model: str | None  # Azure and Google name it here

    @property
    def format(self) -> Format:
        return _OPERATIONS[self.operation][0]

    @property
    def embedding(self) -> bool:
        return "embed" in self.operation.lower()


@functools.lru_cache(maxsize=1024)
def address_of(url: str) -> Address | None:
    """None for a URL that no model call has."""
    parts = urlsplit(url)
    if not (found := _OPERATION.search(unquote(parts.path))):
        return None
    known = next((name for end, name in _PROVIDERS.items() if (parts.hostname or "").endswith(end)), None)
    if found["google"]:
        maker = "vertex_ai" if "/publishers/" in parts.path else "gemini"
    else:
        maker = "anthropic" if found["anthropic"] else "azure" if found["deployment"] else "openai"
    return Address(
        url=url,
        base=unquote(hide_url(url)).removesuffix(found[0]),
        operation=found["openai"] or found["anthropic"] or found["google"],
        provider=known or maker,
        known_host=known is not None,
        model=found["deployment"] or found["model"],
    )


@dataclass(repr=False)
class Request:
    """A model call as the agent wrote it. Whoever changes `body` sets `content` to None."""

    address: Address
    body: Json
    content: bytes | None

    @property
    def model(self) -> str:
        return self.address.model or str(self.body.get("model") or "unnamed")

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream")) or "alt=sse" in self.address.url

    def encoded(self) -> bytes:
        return self.content or json.dumps(self.body).encode()

    def in_chat_format(self) -> Json:
        reader = embeddings if self.address.embedding else self.address.format
        try:
            return reader.read_request(self.body)
        except MISSHAPEN:
            return {"input": self.body}

    def whole_reply(self, content: bytes) -> Any:
        """The body of a reply that did not come as events. Raises ValueError."""
        body = jsonbytes.decode(content)
        return gemini.join(body) if self._wants_list and isinstance(body, list) else body

    def read_reply(self, body: Json) -> Reply:
        reader = embeddings if self.address.embedding else self.address.format
        try:
            return reader.read_reply(body)
        except MISSHAPEN:
            return Reply()

    def render(self, body: Json) -> tuple[str, bytes]:
        """The content type and bytes of a reply, in the way that this request asked for it."""
        if not self.streamed:
            return "application/json", json.dumps([body] if self._wants_list else body).encode()
        told = body | {"usage": None} if self.lacks_usage else body
        return "text/event-stream", sse.write(self.address.format.split(told))

    @property
    def lacks_usage(self) -> bool:
        """A streamed chat reply has usage only when the request asks for it."""
        asked = (self.body.get("stream_options") or {}).get("include_usage")
        return self.streamed and self.address.format.NAME == chat.NAME and not asked

    @property
    def _wants_list(self) -> bool:
        return self.address.operation == "streamGenerateContent"


def request_in(address: Address, content: bytes) -> Request | None:
    """None where the body is no model call's: other services have a /messages or a /responses too."""
    try:
        body = jsonbytes.decode(content)
    except ValueError:
        return None
    if not isinstance(body, dict):
        return None
    if address.known_host:
        return Request(address, body, content)
    named = address.model or "model" in body or address.operation == "chat/completions"
    return (
        Request(address, body, content) if named and body.keys() & _OPERATIONS[address.operation][1] else None
    )
