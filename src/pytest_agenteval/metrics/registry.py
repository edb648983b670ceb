"""What a metric is, and which one a `type` names."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from pytest_agenteval.errors import Invalid, Where, did_you_mean, short_path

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
    def params(self) -> dict[str, inspect.Parameter]:
        """Its signature after the run."""
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    @functools.cached_property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


_built_in: dict[str, Metric] = {}
_users: dict[str, dict[Path, Metric]] = {}  # by name, then by the file that defines it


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
            file = Path(os.path.realpath(inspect.getfile(inspect.unwrap(function))))
            _users.setdefault(defined.name, {})[file] = defined
        function.__dict__["agenteval_metric"] = defined
        return function

    return register(function) if function else register


@functools.cache
def built_in_metrics() -> dict[str, Metric]:
    for module in ("output", "tools", "mocked", "judged", "always"):
        import_module(f"{_BUILT_IN}.{module}")
    return _built_in


def find_metric(type_: str, where: Where, suite_folder: Path) -> Metric:
    if ":" in type_:
        return _imported(type_, where)
    if nearest := _nearest(type_, suite_folder):
        if len(nearest) > 1:
            files = " and ".join(map(short_path, nearest))
            raise Invalid(f'{where}: the metric "{type_}" is defined in {files}; write module:{type_}')
        return _users[type_][nearest[0]]
    if type_ in built_in_metrics():
        return _built_in[type_]
    known = [*(name for name in _users if _nearest(name, suite_folder)), *_built_in]
    raise Invalid(
        f'{where}: unknown metric type "{type_}"{did_you_mean(type_, known)} '
        "(your own needs @metric in a conftest.py or the agent's module, or is written module:name)"
    )


def _imported(type_: str, where: Where) -> Metric:
    from pytest_agenteval.suite.imports import resolve

    function = resolve(type_, where)
    if not callable(function):
        raise Invalid(f'{where}: "{type_}" is not a function; a metric is a function of a Run')
    if isinstance(defined := getattr(function, "agenteval_metric", None), Metric):
        return defined if defined.function is function else dataclasses.replace(defined, function=function)
    return Metric(type_.rpartition(":")[2], function, {})


def _nearest(name: str, suite_folder: Path) -> list[Path]:
    """The files whose metric of this name a suite gets. As with fixtures, the nearest conftest wins."""
    folder = Path(os.path.realpath(suite_folder)) if name in _users else suite_folder
    ranks = {file: rank for file in _users.get(name, {}) if (rank := _rank(file, folder, name)) is not None}
    return [file for file, rank in ranks.items() if rank == max(ranks.values())]


def _rank(file: Path, folder: Path, name: str) -> tuple[int, bool] | None:
    is_conftest = file.name == "conftest.py"
    if folder.is_relative_to(file.parent) or (file.is_relative_to(folder) and not is_conftest):
        return min(len(file.parent.parts), len(folder.parts)), is_conftest
    # What another suite happens to have imported must not change what this one measures.
    others = (parent for parent in file.parents if not folder.is_relative_to(parent))
    if is_conftest or name in built_in_metrics() or any(any(each.glob("suite.y*ml")) for each in others):
        return None
    return 0, False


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
