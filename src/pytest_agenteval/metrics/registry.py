"""What a metric is, and those that have been defined."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])

_BUILT_IN = "pytest_agenteval.metrics.builtin"


@dataclass(slots=True)
class Score(Generic[V]):
    """A metric's value, with what explains it. A value of None says that it could not be measured."""

    value: V | None
    reason: str | None = None
    details: Any = None
    expected: Any = None
    actual: Any = None


class Unmeasurable(Exception):
    """This run has no value, for the reason given."""


class Absent(Unmeasurable):
    """There is nothing to measure. That is no miss where the run ended as its case expected it to fail."""


class Options(TypedDict, total=False):
    better: Literal["higher", "lower"]  # where no threshold says
    share: bool  # its values lie between 0 and 1
    # The next four are called at load with the params by name.
    check: Callable[..., object]  # (suite, **params); raises ValueError
    needs: Callable[..., object]  # (case, **params); raises Unmeasurable for a case that lacks something
    confusion: Callable[..., bool]  # whether its `expected` and `actual` are labels to be crossed
    slow: Callable[..., bool]  # whether it may take long enough to need a thread


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    function: Callable[..., Any]
    options: Options

    @functools.cached_property
    def built_in(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith(_BUILT_IN)

    @functools.cached_property
    def file(self) -> Path:
        return Path(inspect.getfile(inspect.unwrap(self.function))).resolve()

    @functools.cached_property
    def params(self) -> dict[str, inspect.Parameter]:
        """Its signature after the run."""
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    @functools.cached_property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


_built_in: dict[str, Metric] = {}
users_metrics: dict[str, dict[Path, Metric]] = {}  # by name, then by the file that defines it


@overload
def metric(function: F, /) -> F: ...
@overload
def metric(**options: Unpack[Options]) -> Callable[[F], F]: ...
def metric(function: F | None = None, /, **options: Unpack[Options]) -> F | Callable[[F], F]:
    """Make a function of a `Run` a metric. Its other parameters are the `params` that a suite may give."""
    if unknown := set(options) - Options.__optional_keys__:
        raise TypeError(f'@metric has no option "{unknown.pop()}"; give it better="higher" or "lower"')

    def register(function: F) -> F:
        defined = Metric(function.__name__, function, options)
        if defined.built_in:
            _built_in[defined.name] = defined
        else:
            users_metrics.setdefault(defined.name, {})[defined.file] = defined
        function.__dict__["agenteval_metric"] = defined
        return function

    return register(function) if function else register


@functools.cache
def built_in_metrics() -> dict[str, Metric]:
    for module in ("output", "tools", "mocked", "judged", "always"):
        import_module(f"{_BUILT_IN}.{module}")
    return _built_in


def describe_metrics() -> str:
    """Every built-in metric, with its params and their defaults."""
    sections: dict[str, list[str]] = {}
    for each in built_in_metrics().values():
        title = inspect.getdoc(inspect.getmodule(each.function)) or ""
        lines = sections.setdefault(title, [title.removesuffix(".")])
        lines.append(f"  {each.name:<24}{each.description}")
        if each.params:
            lines.append(f"  {'':<24}params: {', '.join(map(_describe_param, each.params.values()))}")
    return "\n\n".join("\n".join(lines) for lines in sections.values())


def _describe_param(param: inspect.Parameter) -> str:
    if param.default is param.empty:
        return f"{param.name} (required)"
    return param.name if param.default in (None, ()) else f"{param.name}={str(param.default).lower()}"
