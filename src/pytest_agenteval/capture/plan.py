"""Decides which model an agent's request goes to, and with what in it. It runs on the core loop."""

import functools
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from pytest_agenteval.capture import swap
from pytest_agenteval.capture.placing import Watch
from pytest_agenteval.capture.wire.formats import MISSHAPEN, Request
from pytest_agenteval.capture.wire.shapes import Json
from pytest_agenteval.errors import RunError
from pytest_agenteval.records import Message
from pytest_agenteval.suite.schema import Model

UNPLACEABLE = (
    "a model call came from a thread that belongs to no run in flight, such as a long-lived worker, so it"
    " could not be swapped or replayed; start that thread in each run, or use a ThreadPoolExecutor"
)


@dataclass(repr=False)
class Plan:
    model: Model
    asked: Json  # the request in chat format
    elsewhere: bool  # the model is not served where the request was going
    kept: list[Message]  # what a later request can continue from by the reply's id


def plan_call(watch: Watch, request: Request, keys: Collection[str]) -> Plan:
    """Changes `request` where it can stay on its way. A swap that cannot be made is the run's error."""
    try:
        try:
            return _plan(watch, request, keys)
        except MISSHAPEN as error:
            raise RunError(
                "swap", f"the agent's request has a shape that we do not know: {error!r}"
            ) from None
    except RunError as error:
        for each in (watch, *watch.suspects):
            each.live.fault = error
        raise


def _plan(watch: Watch, request: Request, keys: Collection[str]) -> Plan:
    live = watch.live
    if any(_would_differ(suspect, watch, request) for suspect in watch.suspects):
        raise RunError("swap", UNPLACEABLE)
    swapped = swap.applies(watch, request)
    model = live.candidate.model if swapped else None
    elsewhere = model is not None and not swap.stays(model, request)
    if swapped:
        swap.swap_prompt(watch, request)
    if model and not elsewhere:
        swap.swap_model(model, request)
    asked = request.in_chat_format()
    kept = _add_history(watch, request, asked, elsewhere)
    with suppress(*MISSHAPEN):
        watch.dialogue.asked(asked["messages"])
    if model and elsewhere:
        asked = swap.for_other_provider(model, asked, request.address, keys if live.recorded is None else ())
        asked["messages"] = watch.dialogue.with_reasoning(asked["messages"])
    if model:
        live.applied.add("model")
    return Plan(model or _own_model(request.address.provider, request.model), asked, elsewhere, kept)


def _would_differ(suspect: Watch, stray: Watch, request: Request) -> bool:
    """Whether this call would have gone another way, had we known it to be the suspect's."""
    other_candidate = suspect.live.candidate != stray.live.candidate
    return suspect.live.recorded is not None or (other_candidate and swap.applies(suspect, request))


def _add_history(watch: Watch, request: Request, asked: Json, elsewhere: bool) -> list[Message]:
    """The Responses API keeps the dialogue, apart from `instructions`, and a request holds only what is new."""
    if request.address.operation != "responses" or "messages" not in asked:
        return []
    own = 1 if request.body.get("instructions") else 0
    earlier = watch.dialogue.stored(asked)
    asked["messages"][own:own] = earlier or ()
    if earlier and elsewhere:
        del asked["previous_response_id"]
    return list(asked["messages"][own:])


@functools.lru_cache(maxsize=256)
def _own_model(provider: str, name: str) -> Model:
    return Model.model_validate({"provider": provider, "model": name, "label": name})
