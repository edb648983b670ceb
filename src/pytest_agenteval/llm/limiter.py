"""How many calls one model at one endpoint takes at once, learned from its answers.

A 429 cuts the limit to the calls that the provider has accepted, and successes raise it again, faster the
longer they last. A 429 with nothing else in flight is about a rate, not concurrency: then all calls pause.
"""

import asyncio
import math
import time
from collections import deque

# Until a host has answered, or had the time to, it gets a few calls only: a wrong key would fail them all.
OPENING_CALLS = 4
TICK_S = 0.05
LONGEST_PAUSE_S = 15.0
# Longer than the minute over which providers count requests and tokens.
GIVE_UP_S = 120.0


class Down(Exception):
    """No call to this endpoint can succeed, so no more are sent."""


class Limiter:
    def __init__(self, opening_s: float) -> None:
        self.ceiling = math.inf  # the suite's max_concurrent
        self.down: str | None = None
        self.answered = False
        self._limit = math.inf
        self._opening = True
        self._sending: dict[str, float] = {}  # when each call in flight was sent
        self._waiting: deque[tuple[str, asyncio.Future[None]]] = deque()
        self._paused_until = self._cut_at = self._newest_answered = 0.0
        self._refused_since: float | None = None
        self._streak = self._pauses = 0
        self._open_after(round(opening_s / TICK_S))

    async def acquire(self, call_id: str) -> None:
        """Wait for a slot, or raise Down. Follow with `release`, also when cancelled."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting.append((call_id, granted))
        self._grant()
        await granted

    def release(self, call_id: str) -> None:
        self._sending.pop(call_id, None)
        self._grant()

    def succeeded(self, call_id: str) -> None:
        self._newest_answered = max(self._newest_answered, self._sending.get(call_id, 0))
        self.answered, self._opening, self._refused_since = True, False, None
        self._pauses = 0
        self._streak += 1
        # Probing for more costs some call a 429 and a wait, which only a long queue makes worthwhile.
        self._limit += min(1, len(self._waiting) / self._limit) * min(1, self._streak / self._limit**2)

    def throttled(self, retry_after_s: float, message: str) -> None:
        now, others = time.monotonic(), len(self._sending) - 1
        self._streak = 0
        self._limit = max(1, min(self._limit, others))
        self._refused_since = self._refused_since or now
        if others > 0:
            return
        if self._pauses >= 3 and now - self._refused_since > GIVE_UP_S:
            self.down = message
            return
        pause = max(retry_after_s, min(0.1 * 2**self._pauses, LONGEST_PAUSE_S))
        self._pauses += 1
        self._paused_until = now + pause
        asyncio.get_running_loop().call_later(pause, self._resume, self._paused_until)

    def timed_out(self, call_id: str) -> None:
        # A call that later ones overtook was lost, not queued. One from before the last cut is old news.
        if self._sending.get(call_id, 0) > max(self._cut_at, self._newest_answered):
            self._cut_at = time.monotonic()
            self._limit = max(1, 0.6 * len(self._sending))

    def _open_after(self, ticks: int) -> None:
        # In ticks, so that time in which this loop was too busy to hear an answer does not count.
        if ticks and self._opening:
            asyncio.get_running_loop().call_later(TICK_S, self._open_after, ticks - 1)
        else:
            self._opening = False
            self._grant()

    def _resume(self, pause: float) -> None:
        if pause == self._paused_until:
            self._paused_until = 0.0
            self._grant()

    def _grant(self) -> None:
        room = min(self._limit, self.ceiling, OPENING_CALLS if self._opening else math.inf)
        while self._waiting and (self.down or (len(self._sending) + 1 <= room and not self._paused_until)):
            call_id, granted = self._waiting.popleft()
            if granted.done():  # cancelled
                continue
            if self.down:
                granted.set_exception(Down(self.down))
            else:
                self._sending[call_id] = time.monotonic()
                granted.set_result(None)
