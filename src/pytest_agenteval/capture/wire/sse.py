"""Server-sent events: cuts a stream into them, and writes them."""

import json
import re
from collections.abc import Iterable
from typing import Any

_BLANK_LINE = re.compile(rb"\r?\n\r?\n|\r\r")
DONE = "[DONE]"


class Splitter:
    """Gives whole events, with every byte kept, however the stream was cut into chunks."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that this chunk completes. An empty chunk is the stream's end."""
        pending = self._pending
        unsearched = max(len(pending) - 3, 0)  # a blank line may have begun in the chunk before
        pending += chunk
        ends = [found.end() for found in _BLANK_LINE.finditer(pending, unsearched)]
        if pending and not chunk:
            ends = [len(pending)]
        events = [bytes(pending[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        del pending[: ends[-1] if ends else 0]
        return events


def data_of(event: bytes) -> dict[str, Any] | str | None:
    """The JSON object that an event carries, or DONE. None for a comment or anything else."""
    text = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
    try:
        data = json.loads(text)
    except ValueError:
        return DONE if text.strip() == DONE.encode() else None
    return data if isinstance(data, dict) else None


def write(events: Iterable[dict[str, Any] | str]) -> bytes:
    return "".join(map(_write_one, events)).encode()


def _write_one(data: dict[str, Any] | str) -> str:
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
