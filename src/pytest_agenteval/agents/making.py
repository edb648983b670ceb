"""Makes an agent anew for each run, from a generator function, a class or a function."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from pytest_agenteval.agents.agent import Agent
from pytest_agenteval.agents.calls import Keywords, call_agent, held_open
from pytest_agenteval.mocks.annotations import signature_of


def makes_agent(function: Callable[..., Any]) -> bool:
    return (
        inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
        or inspect.isclass(function)
        or signature_of(function).return_annotation is Agent
    )


@asynccontextmanager
async def made_by(function: Any, keywords: Keywords) -> AsyncIterator[Any]:
    """As with a fixture, what follows a `yield` runs however the run ended."""

    @contextmanager
    def set_up() -> Iterator[Any]:
        yield from function(**keywords())

    @asynccontextmanager
    async def set_up_async() -> AsyncIterator[Any]:
        async with asynccontextmanager(function)(**keywords()) as made:
            yield made

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        context = set_up() if inspect.isgeneratorfunction(function) else set_up_async()
        async with held_open(context, call_agent) as made:
            yield made
    else:
        yield await call_agent(function, keywords)
