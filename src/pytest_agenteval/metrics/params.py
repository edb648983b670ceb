"""Reads a metric's signature: which params it takes, and what kind of value it gives."""

import functools
import inspect
import types
import typing
from typing import Annotated, Any, Literal

import pydantic

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.metrics.registry import Metric, Score
from pytest_agenteval.suite.load import parse_model
from pytest_agenteval.suite.matching import parse_mode
from pytest_agenteval.suite.schema import MetricSpec, Model, Suite

Kind = Literal["boolean", "number", "label"]

_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class Setting(typing.NamedTuple):
    """What a param's validator is told."""

    suite: Suite
    where: Where


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _mode(text: str) -> str:
    parse_mode(text)
    return text


def _judges(value: Any, info: pydantic.ValidationInfo) -> list[Model]:
    setting = typing.cast(Setting, info.context)
    if value is None:
        if setting.suite.spec.judge is None:
            raise ValueError("no model is named to judge; add `judge: Provider:model` to the suite")
        return [setting.suite.spec.judge]
    if value == []:
        raise ValueError("the panel is empty; name at least one model")
    return [parse_model(each, setting.where) for each in as_list(value)]


Text = Annotated[str, pydantic.StringConstraints(min_length=1)]
Texts = Annotated[list[Text], pydantic.BeforeValidator(as_list), pydantic.Field(min_length=1)]
ModeText = Annotated[str, pydantic.AfterValidator(_mode)]
Judges = Annotated[typing.Sequence[Model], pydantic.PlainValidator(_judges)]  # the suite's, when left out


def read_params(metric: Metric, spec: MetricSpec, suite: Suite) -> dict[str, Any]:
    """Every param by name, converted by its annotation or set to its default. Raises Invalid."""
    problems = Problems()
    named = {name: p for name, p in metric.params.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in metric.params.values())
    params = {name: value for name, value in spec.params.items() if name not in named}
    for name in [] if takes_any else params:
        hint = did_you_mean(name, named) or "; it takes none"
        problems.append(f'{spec.at("params", name)}: {spec.type} has no param "{name}"{hint}')
    for name, param in named.items():
        if name in spec.params or param.annotation is Judges:
            with problems.gather():
                params[name] = _converted(metric, name, spec, Setting(suite, spec.at("params", name)))
        elif param.default is param.empty:
            problems.append(f'{spec.at()}: {spec.type} needs the param "{name}"; add it under `params`')
        else:
            params[name] = param.default
    problems.raise_any()
    return params


def _converted(metric: Metric, name: str, spec: MetricSpec, setting: Setting) -> Any:
    try:
        return _adapter(metric, name).validate_python([spec.params.get(name)], context=setting)[0]
    except pydantic.ValidationError as invalid:
        problems = []
        for error in invalid.errors():
            place = ".".join(map(str, (name, *error["loc"][1:])))
            where = spec.at("params", name, *error["loc"][1:])
            cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if error["type"] in ("too_short", "string_too_short") and error["ctx"]["min_length"] == 1:
                cause = "it is empty; fill it in"
            problems.append(f'{where}: {spec.type}, param "{place}": {cause[:1].lower()}{cause[1:]}')
        raise Invalid(*problems) from None


@functools.cache
def _adapter(metric: Metric, name: str) -> pydantic.TypeAdapter[list[Any]]:
    # Inside a list, because pydantic takes no config for a bare model or dataclass.
    wrapped: Any = types.GenericAlias(list, (_hint(metric, metric.params[name].annotation),))
    return pydantic.TypeAdapter(wrapped, config=_CONFIG)


def _hint(metric: Metric, annotation: Any) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    # One at a time: `run: Run` may be imported only for type checkers, and must not spoil the rest.
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    names = getattr(inspect.unwrap(metric.function), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["it"]
    except NameError:
        return Any


@functools.cache
def kind_of_metric(metric: Metric) -> Kind | None:
    """None where its return annotation does not tell."""
    kinds = _kinds(_hint(metric, inspect.signature(metric.function).return_annotation))
    return kinds.pop() if len(kinds) == 1 else None


def _kinds(hint: Any) -> set[Kind | None]:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return {kind_of_type(type(value)) for value in inner}
    if origin in (Score, types.UnionType, typing.Union):
        return {kind for each in inner if each is not type(None) for kind in _kinds(each)}
    return {kind_of_type(hint) if isinstance(hint, type) else None}


def kind_of_type(type_: type) -> Kind | None:
    if issubclass(type_, int | float):
        return "boolean" if type_ is bool else "number"
    return "label" if issubclass(type_, str) else None
