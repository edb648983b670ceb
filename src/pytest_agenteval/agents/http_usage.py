"""Puts what an http agent says of its own work in the trace, and holds it to the budget."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, NonNegativeInt, ValidationError

from pytest_agenteval.errors import Refused, RunError
from pytest_agenteval.llm import prices
from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.llm.messages import tool_calls_in
from pytest_agenteval.llm.permits import Outcome
from pytest_agenteval.records import Message, ModelCall, Trace, Usage
from pytest_agenteval.suite.schema import Model

# Nothing tells what a request can cost, so each reserves this many times the dearest so far.
MARGIN = 10
_NEEDED = "`usage: {input_tokens, output_tokens, model}` or `usage: {cost_usd}`"

_numbers = itertools.count()


def _count(*names: str | AliasPath) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Reported(BaseModel):
    input_tokens: NonNegativeInt | None = _count("input_tokens", "prompt_tokens")
    output_tokens: NonNegativeInt | None = _count("output_tokens", "completion_tokens")
    cached_tokens: NonNegativeInt | None = _count(
        "cached_tokens", AliasPath("prompt_tokens_details", "cached_tokens")
    )
    cost_usd: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    model: str | None = None


def note_messages(trace: Trace, reply: dict[str, Any]) -> list[Message]:
    """Returns what the model said for this answer. `messages` of another shape are the agent's own affair."""
    try:
        messages = reply["messages"]
        roles = [message["role"] for message in messages]
        if trace.conversation and "user" in roles:  # it may repeat the earlier turns
            messages = messages[len(roles) - roles[::-1].index("user") :]
        trace.steps += tool_calls_in(messages)
    except (LookupError, TypeError, AttributeError):
        return []
    trace.messages = messages
    return [message for message in messages if message["role"] == "assistant"]


class Bill:
    """One request's cost. Until it is read or waived, the request counts as lost."""

    def __init__(self, live: LiveRun) -> None:
        self._live = live
        self.outcome: Outcome = "lost"
        self.cost_usd: float | None = None

    def waive(self) -> None:
        self.outcome, self.cost_usd = "unsent", 0.0

    def read(self, reply: dict[str, Any], said: list[Message], *, failed: bool) -> None:
        live = self._live
        try:
            reported = _Reported.model_validate(reply.get("usage"))
        except ValidationError:
            reported = _Reported()
        usage = None
        if reported.input_tokens is not None and reported.output_tokens is not None:
            usage = Usage(reported.input_tokens, reported.output_tokens, reported.cached_tokens or 0)
        name = reported.model or str(reply.get("model") or "")
        model = _model_named(name, live.candidate.model)
        self.cost_usd = reported.cost_usd
        if self.cost_usd is None and model:
            self.cost_usd = prices.cost_usd(model, usage)
        if usage or self.cost_usd is not None:
            self.outcome = "answered"
            _note_calls(live, name or (model.model if model else "unnamed"), said, usage, self.cost_usd)
        elif not live.budgeted:
            self.waive()  # nothing says that it called a model
        elif not failed:
            self.outcome = "answered"
        if live.budgeted and self.cost_usd is None and not failed:
            lack = f'the price of "{name or "its model"}" is not known' if usage else "its reply has no usage"
            raise RunError(
                "the agent's server", f"{lack}, so the budget cannot hold; have it return {_NEEDED}"
            )


def _model_named(name: str, chosen: Model | None) -> Model | None:
    if chosen and (not name or chosen.pricing or chosen.model == name):
        return chosen
    provider = prices.table_row(name).get("litellm_provider") or name.partition("/")[0].lower()
    return (
        Model.model_validate({"provider": provider, "model": name.split(f"{provider}/")[-1]})
        if name
        else None
    )


def _note_calls(
    live: LiveRun, model: str, said: list[Message], usage: Usage | None, cost: float | None
) -> None:
    """One call for each of the model's messages. Only their sum is known, and the last one carries it."""
    at = live.clock.wall()
    live.trace.steps += [
        ModelCall(at=at, model=model, reply=it, usage=usage and Usage(), cost_usd=0) for it in said[:-1]
    ]
    live.trace.steps.append(
        ModelCall(at=at, model=model, reply=said[-1] if said else None, usage=usage, cost_usd=cost)
    )


class Meter:
    """Charges a suite's requests to its budget. Under one, they go singly until a cost is known."""

    def __init__(self) -> None:
        self._dearest = 0.0
        self._first = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def charging(self, live: LiveRun) -> AsyncIterator[Bill]:
        bill, call_id = Bill(live), f"{live.id}:http{next(_numbers)}"
        async with contextlib.AsyncExitStack() as alone:
            try:
                with live.clock.excused():
                    if live.budgeted and not self._dearest:
                        await alone.enter_async_context(self._first)
                    if self._dearest:
                        await alone.aclose()
                    await self._reserve(live, call_id)
            except BaseException:
                live.permits.release(call_id, "unsent")
                raise
            try:
                yield bill
            finally:
                self._dearest = max(self._dearest, bill.cost_usd or 0.0)
                if bill.outcome == "lost" and not self._dearest:
                    bill.waive()  # with nothing to judge its cost by, it would take the whole budget
                live.permits.release(call_id, bill.outcome, bill.cost_usd)

    async def _reserve(self, live: LiveRun, call_id: str) -> None:
        answer, message = await live.permits.acquire(
            {
                "call_id": call_id,
                "run_id": live.id,
                "suite": live.suite,
                "host": "http agent",
                "endpoint": live.suite,
                "model": "the agent",
                "max_concurrent": None,
                "worst_usd": (MARGIN * self._dearest or math.inf) if live.budgeted else 0.0,
                "urgent": False,
                "opening_s": 0.0,
            }
        )
        if answer != "go":
            live.refused = message
            raise Refused(message)
