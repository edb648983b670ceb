"""JSON on the paths that every model call and run takes, where the standard library's is too slow."""

import json
from typing import Any

import pydantic_core


def encode(data: Any) -> bytes:
    """Raises TypeError or ValueError for what is not plain data."""
    try:
        return pydantic_core.to_json(data, inf_nan_mode="strings")
    except ValueError:  # only the standard library takes a lone surrogate
        return json.dumps(data, allow_nan=False).encode()


def decode(content: bytes) -> Any:
    """Raises ValueError."""
    try:
        return pydantic_core.from_json(content, cache_strings="keys")
    except ValueError:
        return json.loads(content)
