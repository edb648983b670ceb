"""Where code runs.

Our own async code runs on the *core* loop. Users' async code runs on a second loop, and their sync code in
threads, so that nothing they do can stop the core's clocks. All are daemons: a stuck one cannot keep pytest
from exiting. Context variables follow the work across all of them.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import queue
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Exited(Exception):
    """Users' code raised SystemExit or the like, which would otherwise take a whole loop down."""


class Loop:
    """An event loop in a thread of its own, started on first use."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        # When a loop was last given up, and the context of the code that blocked it, where known.
        self.blocked: tuple[float, contextvars.Context | None] = (0.0, None)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                _start_daemon(self._name, self._loop.run_forever)
            return self._loop

    @property
    def is_here(self) -> bool:
        """Whether the caller is on this loop's thread."""
        return threading.current_thread().name == self._name

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on this loop from sync code, and wait for it."""
        return self.submit(work).result()

    async def visit(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on this loop from any loop. Cancelling the caller cancels it."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(self.submit(work))

    async def give_up_if_blocked(self, patience_s: float) -> None:
        """If one task keeps this loop from turning for `patience_s`, leave it behind and start afresh."""
        loop = self._loop
        if loop is None or (task := asyncio.current_task(loop)) is None:
            return
        turned = threading.Event()
        loop.call_soon_threadsafe(turned.set)
        deadline = time.monotonic() + patience_s
        while not turned.is_set() and asyncio.current_task(loop) is task and self._loop is loop:
            if time.monotonic() > deadline:
                self._loop, self.blocked = None, (time.monotonic(), _contexts.get(task))
            await asyncio.sleep(0.01)


core = Loop("agenteval-core")
users = Loop("agenteval-users")

_contexts: weakref.WeakKeyDictionary[asyncio.Task[Any], contextvars.Context] = weakref.WeakKeyDictionary()
_idle: list[queue.SimpleQueue[Callable[[], None]]] = []


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call users' code, sync or async, away from the core loop."""
    if inspect.iscoroutinefunction(function):
        return await users.visit(_contain(lambda: function(*args, **kwargs)))
    result = await in_thread(functools.partial(function, *args, **kwargs))
    return await users.visit(_contain(lambda: result)) if inspect.isawaitable(result) else result


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, whose pool is bounded and holds up the exit while a thread is stuck."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()
    context = contextvars.copy_context()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        _start_daemon("agenteval-sync", functools.partial(_serve, inbox))

    def job() -> None:
        try:
            settle = functools.partial(future.set_result, context.run(function))
        except BaseException as error:
            settle = functools.partial(future.set_exception, _ordinary(error))
        # Idle again before the caller wakes, so that calls made one after another share a thread.
        _idle.append(inbox)
        loop.call_soon_threadsafe(lambda: future.done() or settle())

    inbox.put(job)
    return future


def _serve(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()


def _start_daemon(name: str, target: Callable[[], None]) -> None:
    # An empty context, or the thread would belong for good to the run that happened to start it.
    contextvars.Context().run(threading.Thread(target=target, name=name, daemon=True).start)


async def _contain(start: Callable[[], Awaitable[T]]) -> T:
    if task := asyncio.current_task():
        _contexts[task] = contextvars.copy_context()
    try:
        return await start()
    except BaseException as error:
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        raise _ordinary(error) from error.__cause__


def _ordinary(error: BaseException) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return Exited(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__)
