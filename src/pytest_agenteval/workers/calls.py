"""Lets a worker call the controller's desk, so that workers need no shared disk and share one budget."""

import asyncio
import functools
import itertools
import operator
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_agenteval.runner.desk import Desk, caller
from pytest_agenteval.threads import core
from pytest_agenteval.workers.link import share_between_threads

SHARE = "share"  # the one message that the controller starts: which items this worker is about to get

_serving: defaultdict[str, set[asyncio.Task[Any]]] = defaultdict(set)


def serve(
    channel: Any, worker: str, desk: object, number: int | None, method: str, args: tuple[Any, ...]
) -> None:
    """On the controller: carry out one call. Each is a task, so they begin in the order that they were sent."""

    async def answer() -> None:
        caller.set(worker)
        reply: tuple[int | None, Any, str | None]
        try:
            result = operator.attrgetter(method)(desk)(*args)
            if number is None:
                return
            reply = (number, await result, None)
        except Exception:
            reply = (number, None, traceback.format_exc())
        with suppress(OSError):  # the worker is gone
            channel.send(reply)

    def start() -> None:
        task = asyncio.create_task(answer())
        _serving[worker].add(task)
        task.add_done_callback(_serving[worker].discard)

    share_between_threads(channel)
    core.loop.call_soon_threadsafe(start)


async def hang_up(desk: Desk, worker: str, error: str | None) -> None:
    """On the controller: drop what a worker that is gone was waiting for, and free what it held."""
    if tasks := list(_serving[worker]):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    await desk.lose(worker, error)


class RemoteDesk:
    """On a worker: stands in for the Desk, and for its Permits."""

    def __init__(self, channel: Any, on_share: Callable[[list[int]], None]) -> None:
        self._channel = channel
        self._on_share = on_share
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self.permits = self
        share_between_threads(channel)
        channel.setcallback(self._receive)

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._call, method)

    async def acquire(self, *args: Any) -> Any:
        return await self._call("permits.acquire", *args)

    def release(self, *args: Any) -> None:
        self._channel.send((None, "permits.release", args))

    async def _call(self, method: str, *args: Any) -> Any:
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._channel.send((number, method, args))
            return await self._waiting[number]
        finally:
            del self._waiting[number]

    def _receive(self, message: tuple[Any, ...]) -> None:
        if message[0] == SHARE:
            self._on_share(message[1])
        else:
            core.loop.call_soon_threadsafe(self._settle, *message)

    def _settle(self, number: int, result: Any, error: str | None) -> None:
        if (future := self._waiting.get(number)) is None or future.done():
            return
        if error:
            future.set_exception(RuntimeError(f"on the controller: {error}"))
        else:
            future.set_result(result)
