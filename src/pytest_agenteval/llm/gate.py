"""The gate: every model call waits here for money and a slot, is retried, priced, and put in its run's trace.

    call = Call(live, model, request, role)
    while not await call.begin():      # True: a recorded reply is in `call.step`, and nothing is to be sent
        try:
            ...send...
            call.done(reply, finish_reason, usage)
            break
        except Miss as miss:
            await call.failed(miss)    # waits for the next try, or raises ProviderError

Whoever leaves that loop in another way calls `cancel`. All of it runs on the core loop.
"""

import asyncio
import itertools
import random
import re
import time
from typing import Any, NoReturn

from pytest_agenteval.errors import Refused, RunError
from pytest_agenteval.llm import prices, replay
from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.llm.messages import without_attachments
from pytest_agenteval.llm.misses import Miss, ProviderError
from pytest_agenteval.llm.permits import Outcome
from pytest_agenteval.llm.queues import queue_at
from pytest_agenteval.records import Message, ModelCall, Role, Usage
from pytest_agenteval.redaction import redact
from pytest_agenteval.suite.schema import Model

__all__ = ["Call", "Miss", "ProviderError"]

MOST_TRIES = 7
MOST_THROTTLED_TRIES = 60
FIRST_BACKOFF_S = 0.2
NOTICEABLE_S = 0.1

_numbers = itertools.count()


class Call:
    def __init__(
        self,
        live: LiveRun,
        model: Model,
        request: dict[str, Any],
        role: Role = "agent",
        *,
        host: str = "",
        key_hint: str = "",
        embedding: bool = False,
    ) -> None:
        """`request` is in chat format. `host` is the base URL, without secrets; `key_hint` the key's variable."""
        self._live, self._model = live, model
        self._host, self._key_hint = host or model.provider, key_hint
        self._name = f"{model.provider}/{model.model}"
        self._queue = queue_at(host, model.model)
        self._id: str | None = None
        self._sent_at: float | None = None
        self._made_at: float | None = time.monotonic()  # None once its caller has had an answer of any kind
        self._queued_before = 0.0
        self._tries = self._throttled_tries = 0
        self._agents = int(role == "agent")  # only its own calls keep the agent's clock going
        self._earlier_fault = live.fault
        kept = (
            request | {"messages": without_attachments(request["messages"])}
            if "messages" in request
            else request
        )
        self.step = ModelCall(role=role, model=model.model, request=kept, embedding=embedding)
        bounded = self.step.request | ({"max_tokens": 1} if embedding else {})
        self._worst = prices.worst_cost_usd(model, bounded) if live.budgeted else 0.0

    @property
    def waited_s(self) -> float:
        """How long the request in flight has gone unanswered."""
        return time.monotonic() - self._sent_at if self._sent_at else 0.0

    @property
    def queued_s(self) -> float:
        return self._queue.queued_s - self._queued_before

    async def begin(self) -> bool:
        """Wait until the request may be sent. Raises Refused or RunError."""
        live = self._live
        if live.abandoned:
            raise Refused("the run has ended")
        if live.recorded is not None:
            self._replay(live.recorded)
            return True
        self._id = f"{live.id}:{next(_numbers)}"
        try:
            with live.clock.excused():
                answer, message = await live.permits.acquire(
                    {
                        "call_id": self._id,
                        "run_id": None if live.ended else live.id,
                        "suite": live.suite,
                        "host": self._host,
                        "endpoint": f"{self._name} {self._key_hint}",
                        "model": self._name,
                        "max_concurrent": self._model.max_concurrent,
                        "worst_usd": self._worst,
                        "urgent": live.blocks_loop,
                        "opening_s": 0.1 if self._queue.local and self._model.provider == "openai" else 1.5,
                    }
                )
        except BaseException:
            self._release("unsent")
            raise
        if answer != "go":
            self._release("unsent")
            if answer == "down":
                self._give_up(ProviderError(message))
            live.refused, self._made_at = message, None
            raise Refused(message)
        self._sent_at, self._queued_before = time.monotonic(), self._queue.queued_s
        self.step.at = live.clock.wall()
        live.sending.add(self)
        live.clock.change(sending=self._agents)
        return False

    def done(
        self,
        reply: Message | None,
        finish_reason: str | None,
        usage: Usage | None,
        served_by: str | None = None,
    ) -> ModelCall:
        step, live = self.step, self._live
        step.reply, step.finish_reason, step.usage = reply, finish_reason, usage
        step.cost_usd = prices.cost_usd(self._model, usage, served_by)
        self._queue.replied(self.waited_s)
        live.queued_s += max(0.0, min(self.queued_s, self.waited_s - self._queue.quickest_s))
        self._release("answered", step.cost_usd)
        return self._answered()

    def _answered(self) -> ModelCall:
        step, live = self.step, self._live
        self._record()
        if self._agents and isinstance(live.fault, ProviderError) and live.fault is self._earlier_fault:
            missed = next((each for each in reversed(live.trace.model_calls("agent")) if each.error), step)
            if missed.embedding == step.embedding:
                live.fault = None  # the agent went on after it, and got its answer
        return step

    async def failed(self, miss: Miss) -> None:
        throttled = miss.outcome == "throttled"
        self._throttled_tries += throttled
        self._tries += not throttled
        last = not miss.retry or self._tries >= MOST_TRIES or self._throttled_tries >= MOST_THROTTLED_TRIES
        message = redact(f"{self._name} at {self._host}: {miss.message}")
        if miss.outcome == "barred" and miss.status != 429 and self._key_hint:
            message += f"; check the key in {self._key_hint}"
        if self._agents:
            self._live.clock.forgive(self.waited_s)
        self._release(miss.outcome, 0.0, miss.retry_after_s, message, last)
        if last:
            self.step.lost = miss.outcome in ("lost", "timeout")
            self._give_up(ProviderError(message, miss.status))
        self.step.retries += 1
        backoff = FIRST_BACKOFF_S * 2 ** max(self._tries - 1, 0) * random.uniform(0.5, 1)
        with self._live.clock.excused():
            await asyncio.sleep(max(miss.retry_after_s, backoff))

    def cancel(self) -> None:
        """Give up the call. Does nothing once it has had an answer, or has failed for good."""
        if self._made_at and self._agents and not self._live.abandoned:
            held_s = time.monotonic() - self._made_at - self.waited_s
            self._live.held_up |= held_s > max(NOTICEABLE_S, self.waited_s / 10)
        if self._sent_at:
            self._release("lost")
            self.step.error, self.step.lost = "the run ended before the reply came", True
            self._record()

    def _record(self) -> None:
        self._made_at = None
        self._live.trace.steps.append(self.step)

    def _release(self, outcome: Outcome, *details: Any) -> None:
        if self._sent_at:
            self.step.duration_s, self._sent_at = self.waited_s, None
            self._live.sending.discard(self)
            self._live.clock.change(sending=-self._agents)
        if self._id:
            self._live.permits.release(self._id, outcome, *details)
            self._id = None

    def _replay(self, recorded: list[ModelCall]) -> None:
        try:
            self.step = replay.take(recorded, self.step)
        except RunError as error:
            self._give_up(error)
        self.step.at = self._live.clock.wall()
        if self.step.error:  # the agent may have got past it, and is to do so again
            status = re.search(r": HTTP (\d+): ", self.step.error)
            self._give_up(ProviderError(self.step.error, int(status[1]) if status else None))
        self._answered()

    def _give_up(self, error: RunError) -> NoReturn:
        self.step.error = error.message
        self._record()
        # Any other fault, such as a swap that could not be made, is one that no later call makes good.
        if self.step.role == "agent" and isinstance(self._live.fault, ProviderError | None):
            self._live.fault = error
        raise error from None
