"""Calls the code of the agent under test."""

import asyncio
import concurrent.futures
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import Any

from pytest_agenteval.errors import AgentFailure, Refused, Rejected, RunError
from pytest_agenteval.llm.live import this_run
from pytest_agenteval.mocks import network
from pytest_agenteval.threads import call_user

CLEAN_UP_S = 30

Keywords = Callable[[], dict[str, Any]]


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call_agent(function: Callable[..., Any], keywords: Keywords = dict) -> Any:
    """`keywords` runs beside the function, because converting an argument can run users' code too."""

    def call() -> Any:
        return function(**keywords())

    async def call_async() -> Any:
        return await call()

    live = this_run()
    started = live.clock.wall()
    try:
        return await call_user(call_async if is_async(function) else call)
    except (AgentFailure, Refused, Rejected, RunError, network.NetworkBlocked):
        raise
    except Exception as error:
        if cause := network.blocked(live, since=started):
            raise network.NetworkBlocked(f"{cause} (then {type(error).__name__}: {error})") from error
        raise


@asynccontextmanager
async def held_open(
    context: AbstractContextManager[Any] | AbstractAsyncContextManager[Any],
    run: Callable[[Callable[[], Any]], Coroutine[Any, Any, Any]],
) -> AsyncIterator[Any]:
    """Enter and leave `context` in one task or thread, as cancel scopes and SQLite connections need."""
    entered: concurrent.futures.Future[Any] = concurrent.futures.Future()
    released: concurrent.futures.Future[None] = concurrent.futures.Future()
    released.set_running_or_notify_cancel()

    def hold(context: AbstractContextManager[Any]) -> None:
        with context as value:
            entered.set_result(value)
            released.result()

    async def hold_async(context: AbstractAsyncContextManager[Any]) -> None:
        async with context as value:
            entered.set_result(value)
            await asyncio.wrap_future(released)

    keep: Any = hold if isinstance(context, AbstractContextManager) else hold_async
    holder = asyncio.create_task(run(functools.partial(keep, context)))
    try:
        await asyncio.wait([holder, asyncio.wrap_future(entered)], return_when=asyncio.FIRST_COMPLETED)
        yield entered.result() if entered.done() else holder.result()
    finally:
        released.set_result(None)
        if entered.done():
            await asyncio.wait_for(holder, CLEAN_UP_S)
        else:
            holder.cancel()
