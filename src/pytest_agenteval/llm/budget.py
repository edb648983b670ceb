"""One evaluation's money: a hard cap, spent on runs that can finish.

The cap: a call reserves its worst case before it is sent. When that does not fit, it waits for the calls
outstanding, and with none outstanding it goes alone. So spending passes the limit by one call at most.

Runs that can finish: only as many of the oldest runs go on as the money left can see through. The first
tenth of the budget is open to all, which is how we learn what a run costs without slowing the start.
"""

import asyncio
import bisect
import heapq
import itertools
import math
from dataclasses import dataclass, field

from pytest_agenteval.errors import Refused

OPEN_SHARE = 0.1
# The oldest runs may be stuck, or waiting on a younger one. After this long with no call, one more may go.
PATIENCE_S = 10.0


@dataclass(order=True)
class _Request:
    age: int
    number: int
    worst: float = field(compare=False)
    call_id: str = field(compare=False)
    urgent: bool = field(compare=False)
    granted: asyncio.Future[None] = field(compare=False)


class Budget:
    def __init__(self, limit: float | None) -> None:
        self.limit = math.inf if limit is None else limit
        self.spent = 0.0
        self.unpriced_calls = self.lost_calls = 0
        self.closed: str | None = None  # why no further call is sent
        self.exhausted = False  # closed for want of money
        self.slowed = False  # some call had to wait for others to settle
        self._numbers = itertools.count()
        self._reserved: dict[str, float] = {}
        self._reserved_usd = 0.0
        self._unconfirmed = 0.0  # what calls of unknown cost may have been billed
        self._dearest_call = self._surprise = self._dearest_run = 0.0
        self._runs: dict[str, tuple[int, float]] = {}  # the paying runs in flight: age, and cost so far
        self._ages: list[int] = []
        self._finished_runs = self._extra_runs = 0
        self._waiting: list[_Request] = []
        self._watchdog: asyncio.TimerHandle | None = None

    async def reserve(self, call_id: str, run_id: str | None, worst: float, *, urgent: bool = False) -> None:
        """Wait until this call may be sent, or raise Refused. Follow with `settle`, also when cancelled.

        An `urgent` call blocks the loop that other runs need, so it cannot wait for them.
        """
        if self.closed:
            raise Refused(self.closed)
        if self.limit == math.inf or worst == 0:
            return
        number = next(self._numbers)
        if run_id is not None and run_id not in self._runs:
            self._runs[run_id] = (number, 0.0)
            self._ages.append(number)
        age = -1 if run_id is None or urgent else self._runs[run_id][0]
        request = _Request(age, number, worst, call_id, urgent, asyncio.get_running_loop().create_future())
        heapq.heappush(self._waiting, request)
        self._grant()
        await request.granted

    def settle(self, call_id: str, run_id: str | None, cost: float | None, *, lost: bool = False) -> None:
        """`cost` is None for a reply that could not be priced, and for a call whose reply was `lost`."""
        worst = self._reserved.pop(call_id, 0.0)
        self._reserved_usd = self._reserved_usd - worst if self._reserved else 0.0
        if cost is None:
            self.lost_calls += lost
            self.unpriced_calls += not lost
            cost = min(worst, self._dearest_call or worst) if lost else worst
            self._unconfirmed += cost
        else:
            self.spent += cost
            self._dearest_call = max(self._dearest_call, cost)
            if 0 < worst < cost:  # the provider bills for more than the request shows
                self._surprise = max(self._surprise, cost)
        if run_id in self._runs:
            age, so_far = self._runs[run_id]
            self._runs[run_id] = (age, so_far + cost)
            self._dearest_run = max(self._dearest_run, so_far + cost)
        self._grant()

    def end_run(self, run_id: str) -> None:
        if run_id in self._runs:
            age, cost = self._runs.pop(run_id)
            self._ages.pop(bisect.bisect_left(self._ages, age))
            self._finished_runs += cost > 0
            self._extra_runs = 0
            self._grant()

    def close(self, reason: str, *, exhausted: bool = False) -> None:
        if not self.closed:
            self.closed, self.exhausted = reason, exhausted
        for request in self._waiting:
            if not request.granted.done():
                request.granted.set_exception(Refused(self.closed))
        self._waiting.clear()

    def _grant(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        while self._waiting:
            request = self._waiting[0]
            if not request.granted.done():  # else it was cancelled
                if not self._may_send(request):
                    break
                self._reserved[request.call_id] = max(request.worst, self._surprise)
                self._reserved_usd += self._reserved[request.call_id]
                request.granted.set_result(None)
            heapq.heappop(self._waiting)
        if self._waiting and self._left() <= 0:
            self.close(f"the budget of ${self.limit:g} ran out", exhausted=True)
        elif self._waiting and not self._reserved:
            self._watchdog = asyncio.get_running_loop().call_later(PATIENCE_S, self._let_one_more_go)

    def _left(self) -> float:
        return round(self.limit - self.spent - self._unconfirmed, 12)

    def _may_send(self, request: _Request) -> bool:
        left = self._left()
        room = left - self._reserved_usd - max(request.worst, self._surprise)
        if room >= (1 - OPEN_SHARE) * self.limit:
            return True
        if left <= 0:
            return False
        if (
            request.urgent and left > self._reserved_usd
        ):  # the others fit, so only this one can pass the limit
            return True
        if bisect.bisect_left(self._ages, request.age) < self._affordable_runs(left) and (
            room >= 0 or not self._reserved
        ):
            return True
        self.slowed = True
        return False

    def _affordable_runs(self, left: float) -> int:
        if not self._finished_runs:
            return 1 + self._extra_runs
        # The first runs to finish may well be the cheap ones, so the margin shrinks as more are seen.
        estimate = self._dearest_run * (1 + 10 / self._finished_runs)
        return max(1, int(left / estimate)) + self._extra_runs

    def _let_one_more_go(self) -> None:
        self._extra_runs += 1
        self._grant()
