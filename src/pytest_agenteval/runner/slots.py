"""The places for runs in flight, shared evenly among the workers that want one."""

import asyncio
from collections import Counter, deque
from collections.abc import Collection

SHARES_KEPT_S = 1.0


class Slots:
    """A semaphore would serve the hundreds of runs that one worker has queued before another's first."""

    def __init__(self, size: int, workers: Collection[str]) -> None:
        self._size, self._workers = size, workers
        self._keeping_shares: bool | None = None  # for workers that have yet to ask
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def acquire(self, worker: str) -> None:
        loop = asyncio.get_running_loop()
        if self._keeping_shares is None:
            self._keeping_shares = True
            loop.call_later(SHARES_KEPT_S, self._open_to_all)
        granted = loop.create_future()
        self._waiting.setdefault(worker, deque()).append(granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release(worker)
            raise

    def release(self, worker: str) -> None:
        self._held[worker] -= 1
        self._grant()

    def _open_to_all(self) -> None:
        self._keeping_shares = False
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self._held.total() < self._size:
            worker = min(self._waiting, key=self._held.__getitem__)
            if self._keeping_shares and self._held[worker] >= self._size / len(self._workers):
                return
            queue = self._waiting.pop(worker)  # and back at the end, so that equals take turns
            if not (granted := queue.popleft()).cancelled():
                self._held[worker] += 1
                granted.set_result(None)
            if queue:
                self._waiting[worker] = queue
