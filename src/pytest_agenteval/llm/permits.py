"""Grants each model call its money and its slot. There is one for the whole pytest session, workers and all."""

import asyncio
from dataclasses import dataclass
from typing import Literal, TypedDict

from pytest_agenteval.errors import Refused
from pytest_agenteval.llm.budget import Budget
from pytest_agenteval.llm.limiter import Down, Limiter

# answered: with a reply. lost, timeout: sent, but no whole reply came. unreachable: never sent.
# throttled, failed, barred: with an error status; `barred` says that no later call can succeed either.
Outcome = Literal["answered", "lost", "timeout", "unreachable", "throttled", "failed", "barred", "unsent"]


class Ask(TypedDict):
    call_id: str
    run_id: str | None  # None for a call that belongs to no run in flight
    suite: str
    host: str
    endpoint: str
    model: str
    max_concurrent: int | None
    worst_usd: float | None
    urgent: bool
    opening_s: float  # how long the host may take to refuse a wrong key


@dataclass
class _Held:
    run_id: str | None
    budget: Budget
    limiter: Limiter
    waiter: asyncio.Task[object] | None


class Permits:
    """Its methods take and give plain data, so that a worker can call them over its channel."""

    def __init__(self) -> None:
        self.budgets: dict[str, Budget] = {}  # by suite
        self.stray_calls: dict[str, int] = {}
        self._limiters: dict[tuple[str, str], Limiter] = {}
        self._held: dict[str, _Held] = {}

    async def acquire(self, ask: Ask) -> tuple[Literal["go", "refused", "down"], str]:
        """Wait until the call may be sent. Follow with `release`, whatever the answer, also when cancelled."""
        budget, limiter = self.budgets[ask["suite"]], self._limiter(ask)
        held = self._held[ask["call_id"]] = _Held(ask["run_id"], budget, limiter, asyncio.current_task())
        if ask["worst_usd"] is None:
            budget.close(
                f"the price of {ask['model']} is not known, so the budget cannot hold; give it `pricing`",
                exhausted=True,
            )
        try:
            await budget.reserve(ask["call_id"], ask["run_id"], ask["worst_usd"] or 0.0, urgent=ask["urgent"])
            await limiter.acquire(ask["call_id"])
        except Refused as refused:
            return "refused", str(refused)
        except Down as down:
            return "down", str(down)
        finally:
            held.waiter = None
        if ask["run_id"] is None:
            self.stray_calls[ask["suite"]] = self.stray_calls.get(ask["suite"], 0) + 1
        return "go", ""

    def release(
        self,
        call_id: str,
        outcome: Outcome,
        cost: float | None = 0.0,
        retry_after_s: float = 0.0,
        message: str = "",
        last_try: bool = False,
    ) -> None:
        if (held := self._held.pop(call_id, None)) is None:
            return
        if held.waiter:  # a worker gave up waiting
            held.waiter.cancel()
        limiter = held.limiter
        if outcome == "answered":
            limiter.succeeded(call_id)
        elif outcome == "throttled":
            limiter.throttled(retry_after_s, message)
        elif outcome == "timeout":
            limiter.timed_out(call_id)
        elif outcome == "barred" or (outcome == "unreachable" and last_try and not limiter.answered):
            limiter.down = message
        limiter.release(call_id)
        lost = outcome in ("lost", "timeout")
        held.budget.settle(call_id, held.run_id, None if lost else cost, lost=lost)

    def abandon(self, run_ids: set[str]) -> None:
        """Free what these runs hold: their worker died, or the evaluation is over."""
        for call_id, held in list(self._held.items()):
            if held.run_id in run_ids:
                self.release(call_id, "unsent" if held.waiter else "lost")

    def _limiter(self, ask: Ask) -> Limiter:
        key = (ask["host"], ask["endpoint"])
        if key not in self._limiters:
            known = any(host == ask["host"] and other.answered for (host, _), other in self._limiters.items())
            self._limiters[key] = Limiter(0.0 if known else ask["opening_s"])
        limiter = self._limiters[key]
        limiter.ceiling = min(limiter.ceiling, ask["max_concurrent"] or limiter.ceiling)
        return limiter
