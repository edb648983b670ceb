"""Keeps keys out of everything that we write."""

import functools
import os
import re
from typing import Any
from urllib.parse import parse_qsl, urlsplit

# A shorter value is a placeholder such as "none", and hiding it would garble ordinary text.
SHORTEST_SECRET = 8
MASK = "[redacted]"

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Longest first: each secret, with a part that every spelling of it holds, and the pattern of them all.
_secrets: dict[str, tuple[str, re.Pattern[str]]] = {}


def hide(secret: str) -> None:
    """From now on, mask this value. For `Bearer abc`, that means `abc` alone too."""
    global _secrets
    secret = re.sub(r"(?i)^(bearer|basic|token) +", "", secret.strip())
    if len(secret) >= SHORTEST_SECRET and secret not in _secrets:
        sign = max(re.split("[^A-Za-z0-9]", secret), key=len)
        known = _secrets | {secret: (sign, re.compile("".join(map(_spellings, secret))))}
        _secrets = dict(sorted(known.items(), key=lambda item: -len(item[0])))


def _spellings(character: str) -> str:
    """Clients and servers each encode a URL in their own way, and an error may quote it as JSON."""
    if character.isascii() and character.isalnum():
        return character
    if character in " +":
        return "(?:[ +]|%20|%2[Bb])"
    encoded = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    return rf"(?:\\?{re.escape(character)}|(?i:{encoded}))"


def hide_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            hide(value)


@functools.lru_cache(maxsize=1024)
def hide_url(url: str) -> str:
    """Mask the password and the keys in a URL's query. Returns the URL without either, fit for messages."""
    parts = urlsplit(url)
    hide(parts.password or "")
    for name, value in parse_qsl(parts.query):
        if "version" not in name:
            hide(value)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def redact(text: str) -> str:
    for sign, pattern in _secrets.values():
        if sign in text:
            text = pattern.sub(MASK, text)
    return text


def redact_data(value: Any) -> Any:
    """A copy of JSON-like data with every text in it redacted."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {redact_data(key): redact_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_data(item) for item in value]
    return value


def may_hold_secret(stored: bytes) -> bool:
    """A quick test that spares most records the walk of `redact_data`."""
    return any(sign.encode() in stored for sign, _ in _secrets.values())
