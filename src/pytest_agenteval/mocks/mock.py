"""One integration's mock in one run: its data, its answers, and the record of its calls."""

import asyncio
import functools
import inspect
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pydantic

from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.mocks.annotations import convert, without_cells
from pytest_agenteval.mocks.behaviour import Answer, Script, error_text
from pytest_agenteval.mocks.design import Design, Method, constructor_arguments
from pytest_agenteval.mocks.patching import SPECIAL_METHODS
from pytest_agenteval.records import MockCall, plain


class UnansweredCall(RuntimeError):
    """A strict mock got a call that no rule answers."""


class Mock:
    def __init__(self, design: Design, live: LiveRun) -> None:
        self.design = design
        self._live = live
        self._scripts = {name: Script(rules) for name, rules in design.rules.items()}
        self.instance: Any = None
        if design.own_class:
            keywords, self._data = constructor_arguments(design.own_class, design.data)
            self._data_at_start = plain(self._data)
            self.instance = design.own_class(**keywords)
        else:
            self._data = without_cells(design.data)
        # What the agent holds.
        self.double: Any = _Double(self) if design.kinds[:1] == (design.interface,) else self._function()

    def state(self) -> dict[str, Any]:
        """Its data as it is now, with the public attributes of a class of the user's own."""
        state: dict[str, Any] = plain(self._data if self.instance is None else self._own_state())
        return state

    def _own_state(self) -> dict[str, Any]:
        held = _attributes(self.instance)
        whole = any(value is self._data for value in held.values())
        state = {}
        for name, value in self._data.items():
            # The class may work on a copy, and then the data that it was given says nothing of the end.
            if whole or plain(value) != self._data_at_start.get(name):
                state[name] = value
            elif f"_{name}" in held:
                state[name] = held[f"_{name}"]
            elif isinstance(value, dict | list) and any(value is each for each in held.values()):
                state[name] = value
        return state | {name: it for name, it in held.items() if name[0] != "_" and it is not self._data}

    def get(self, name: str) -> Any:
        method = self.design.methods.get(name)
        if method and not method.is_attribute:
            return self._callable(method)
        if method and name in self._scripts:
            return self._call(method)
        if self.instance is not None:
            return getattr(self.instance, name)
        if name in self._data:
            if method:
                self._data[name] = _as_annotated(method, self._data[name])
            return self._data[name]
        if name[0] == "_" or not (method or hasattr(self.design.interface, name)):
            raise AttributeError(
                f"the mock of {self.design.name} has no attribute {name!r}; give it in `data`"
            )
        constant = getattr(self.design.interface, name, None)
        return (
            self._call(method) if method and (constant is None or hasattr(constant, "__get__")) else constant
        )

    def set(self, name: str, value: Any) -> None:
        if self.instance is None:
            self._data[name] = value
        else:
            setattr(self.instance, name, value)

    def _function(self) -> Any:
        return self._callable(self.design.methods[self.design.interface.__name__])

    def _callable(self, method: Method) -> Callable[..., Any]:
        call = self._stream if method.is_stream else self._call_async if method.is_async else self._call
        return functools.partial(call, method)

    async def _stream(self, method: Method, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        items = await self._call_async(method, *args, **kwargs)
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            for item in items or ():
                yield item

    def _call(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        with self._recording(method, args, kwargs) as (step, answer):
            if answer.latency_s:
                time.sleep(answer.latency_s)
            result = self._result(method, answer, step, args, kwargs)
            step.result = plain(answer.value if isinstance(result, Iterator) else result)
            return result

    async def _call_async(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        with self._recording(method, args, kwargs) as (step, answer):
            await asyncio.sleep(answer.latency_s)
            result = self._result(method, answer, step, args, kwargs)
            result = await result if inspect.isawaitable(result) else result
            step.result = plain(result)
            return result

    @contextmanager
    def _recording(self, method: Method, args: Any, kwargs: Any) -> Iterator[tuple[MockCall, Answer]]:
        if self._live.ended:
            raise RuntimeError(
                f"this mock of {self.design.name} belongs to a run that has ended; keep none between runs"
            )
        step = MockCall(integration=self.design.name, method=method.name, at=self._live.clock.wall())
        self._live.trace.steps.append(step)
        try:
            step.args = _by_name(method.signature.bind(*args, **kwargs))
            script = self._scripts.get(method.name)
            yield step, script.answer(step.args, self._data) if script else Answer()
        except BaseException as error:
            step.error = error_text(error)
            raise
        finally:
            step.duration_s = self._live.clock.wall() - step.at

    def _result(self, method: Method, answer: Answer, step: MockCall, args: Any, kwargs: Any) -> Any:
        if answer.speaks:
            value = _as_annotated(method, answer.give())
            return iter(value) if method.is_iterator and isinstance(value, list) else value
        if self.instance is not None and hasattr(self.instance, method.name):
            member = getattr(self.instance, method.name)
            return member if method.is_attribute else member(*args, **kwargs)
        if self.design.strict and not answer.fits:
            shown = ", ".join(f"{name}={value!r}" for name, value in step.args.items())
            raise UnansweredCall(
                f"no rule answers {self.design.name}.{method.name}({shown}), and the mock is strict"
            )
        return None


def _attributes(instance: Any) -> dict[str, Any]:
    """Slots and properties too."""
    found = dict(getattr(instance, "__dict__", {}))
    for name, _ in inspect.getmembers_static(type(instance), inspect.isdatadescriptor):
        if not name.startswith("__") and not hasattr(pydantic.BaseModel, name):
            with suppress(Exception):
                found[name] = getattr(instance, name)
    return found


def _by_name(bound: inspect.BoundArguments) -> dict[str, Any]:
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        spread = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        named |= plain(value if spread else {name: value})
    return named


def _as_annotated(method: Method, value: Any) -> Any:
    # A reply that does not fit is given as written: that is how a suite tries a malformed one.
    with suppress(pydantic.ValidationError):
        return convert(method.returns, value)
    return value


class _Double:
    """Passes for the interface without inheriting from it, so that none of the real code can run."""

    __slots__ = ("_mock",)
    _mock: Mock

    def __init__(self, mock: Mock) -> None:
        object.__setattr__(self, "_mock", mock)

    def __getattribute__(self, name: str) -> Any:
        mock = object.__getattribute__(self, "_mock")
        if name == "__class__":  # for isinstance
            return mock.design.interface
        return object.__getattribute__(self, name) if name in vars(_Double) else mock.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._mock.set(name, value)

    def __repr__(self) -> str:
        return f"<mock of {self._mock.design.name}>"

    def __deepcopy__(self, memo: Any) -> "_Double":
        return self

    def __bool__(self) -> bool:
        return True

    # An interface's mock has nothing to open or close. A class of the user's own may.

    def __enter__(self) -> Any:
        own = self._mock.instance
        entered = own.__enter__() if hasattr(own, "__enter__") else own
        return self if entered is own else entered

    def __exit__(self, *error: object) -> Any:
        own = self._mock.instance
        return hasattr(own, "__exit__") and own.__exit__(*error)

    async def __aenter__(self) -> Any:
        own = self._mock.instance
        entered = await own.__aenter__() if hasattr(own, "__aenter__") else own
        return self if entered is own else entered

    async def __aexit__(self, *error: object) -> Any:
        own = self._mock.instance
        return hasattr(own, "__aexit__") and await own.__aexit__(*error)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: self._mock.get(name)(*args, **kwargs)


for _name in SPECIAL_METHODS:  # Python looks these up on the class
    setattr(_Double, _name, _forward(_name))
