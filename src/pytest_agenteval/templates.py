"""Fills `{name}` in prompts and mock replies, and `${VAR}` in addresses and headers."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{([^\W\d]\w*)\}")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def placeholders(template: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(template) if name]


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Replace each `{name}` once. `{{name}}` gives `{name}`, and other braces stay. Raises KeyError."""
    return _PLACEHOLDER.sub(lambda found: found[1] or as_text(values[found[2]]), template)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def variables(template: str) -> list[str]:
    return _VARIABLE.findall(template)


def fill_environment(template: str) -> str:
    """Replace each `${VAR}`. Raises KeyError for one that is not set."""
    return _VARIABLE.sub(lambda found: os.environ[found[1]], template)
