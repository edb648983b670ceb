"""Follows a streamed reply as it passes on to the agent."""

from pytest_agenteval.capture.wire import sse
from pytest_agenteval.capture.wire.formats import MISSHAPEN, Format
from pytest_agenteval.capture.wire.shapes import Json


class Stream:
    def __init__(self, wire: Format, *, hide_usage: bool = False, choices: int = 1) -> None:
        """`hide_usage` leaves out a chat stream's usage chunk, which breaks code that reads `choices[0]`."""
        self._wire, self._hide_usage = wire, hide_usage
        self._splitter = sse.Splitter()
        self._events: list[Json] = []
        self._unfinished = choices
        self._done = False
        self.drained = False
        self.error: Json | None = None

    @property
    def finishing(self) -> bool:
        """The model has stopped, though its usage may be still to come."""
        return self._unfinished <= 0 or self._done or self.error is not None

    @property
    def ended(self) -> bool:
        """Nothing more that we need can come."""
        return self._done or self.drained or (self.finishing and self._wire.NAME == "responses")

    def feed(self, chunk: bytes) -> bytes:
        """What the agent is to get now. An empty chunk is the stream's end."""
        self.drained = not chunk
        return b"".join(event for event in self._splitter.feed(chunk) if self._take(sse.data_of(event)))

    def _take(self, data: Json | str | None) -> bool:
        if not isinstance(data, dict):
            self._done |= data == sse.DONE
            return True
        self._events.append(data)
        self._done |= data.get("type") == "message_stop"
        if data.get("error") or data.get("type") in ("error", "response.failed"):
            self.error = data.get("response") or data
        try:
            self._unfinished -= self._wire.finishes(data)
        except MISSHAPEN:
            return True
        return not (self._hide_usage and data.get("usage") and not data.get("choices"))

    def body(self) -> Json:
        try:
            return self._wire.join(self._events)
        except MISSHAPEN:
            return {}
