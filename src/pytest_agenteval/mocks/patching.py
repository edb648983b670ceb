"""Puts a switch in place of a module's attribute, which leads each run to its own mock."""

import collections
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.errors import Where
from pytest_agenteval.llm.live import current
from pytest_agenteval.suite.imports import resolve

SPECIAL_METHODS = (
    "__call__",
    "__getitem__",
    "__setitem__",
    "__delitem__",
    "__contains__",
    "__len__",
    "__iter__",
)
_CONTEXT_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


@dataclass(frozen=True)
class Target:
    """An attribute to patch. Two suites that name the same one get equal targets."""

    owner_id: int
    attribute: str
    owner: Any = field(compare=False)
    label: str = field(compare=False)
    real: Any = field(compare=False)  # at load; a fixture may have replaced it by the time the runs start
    makes: bool = field(compare=False)  # it is a class or function that gives the thing to be mocked


_users: collections.Counter[Target] = collections.Counter()
_originals: dict[Target, Any] = {}
_staying: set[Target] = set()


def find_target(reference: str, where: Where, interface: Any) -> Target:
    real = resolve(reference, where)
    module, _, path = reference.partition(":")
    parent, _, attribute = path.rpartition(".")
    owner = resolve(f"{module}:{parent}", where) if parent else _Globals(resolve(f"{module}:__dict__", where))
    makes = inspect.isclass(interface) and (inspect.isclass(real) or inspect.isroutine(real))
    return Target(id(owner if parent else vars(owner)), attribute, owner, reference, real, makes)


class _Globals:
    """A module's variables as attributes. The module itself may not be in sys.modules under its name."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


@contextmanager
def patched(target: Target, stays: Callable[[], bool]) -> Iterator[None]:
    """A switch that `stays` leads what is left of a run to its mock, and everyone else to the real thing."""
    if type(present := getattr(target.owner, target.attribute)) is not _Switch:
        _originals[target] = present
        setattr(target.owner, target.attribute, _Switch(target, target.makes))
    _users[target] += 1
    try:
        yield
    finally:
        _users[target] -= 1
        if stays():
            _staying.add(target)
        if not _users[target] and target not in _staying:
            setattr(target.owner, target.attribute, _originals[target])


def _double(target: Target) -> Any:
    """The calling run's mock, or None where the caller is to have the real thing."""
    live = current.get()
    if live is not None and target in live.attached.get("patches", ()):
        return live.attached["patches"][target]  # which refuses calls once its run has ended
    if live is None and _users[target]:
        raise RuntimeError(
            f"{target.label} is mocked while its suite runs, and this call comes from outside any run; "
            "start the thread or task inside the agent's call"
        )
    return None


def _behind(target: Target) -> Any:
    double = _double(target)
    return _originals[target] if double is None else double


class _Switch:
    """Looks for the run at every use, so that an agent may keep it, or one of its methods, between runs."""

    __slots__ = ("_makes", "_target")
    _target: Target
    _makes: bool

    def __init__(self, target: Target, makes: bool) -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_makes", makes)

    def __getattr__(self, name: str) -> Any:
        target = self._target
        if name.startswith("__"):  # inspect, pytest and the like probe for these from outside any run
            raise AttributeError(name)
        member = getattr(_behind(target), name)
        if not callable(member) or inspect.isclass(member) or _double(target) is None:
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            return getattr(_behind(target), name)(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        return call_async if inspect.iscoroutinefunction(member) else call

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_behind(self._target), name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._makes and _double(self._target) is not None:
            return _Switch(self._target, makes=False)
        return _behind(self._target)(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, _originals[self._target])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        real = _originals[self._target]
        if self._makes or inspect.isroutine(real):
            return _Switch
        return real if inspect.isclass(real) else type(real)

    def __deepcopy__(self, memo: Any) -> "_Switch":
        return self

    def __bool__(self) -> bool:
        return bool(_behind(self._target))

    def __repr__(self) -> str:
        return f"<patch of {self._target.label}>"


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args: getattr(_behind(self._target), name)(*args)


for _name in (*SPECIAL_METHODS[1:], *_CONTEXT_METHODS):  # Python looks these up on the class
    setattr(_Switch, _name, _forward(_name))
