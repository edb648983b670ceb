"""Gives a function its arguments by name: input fields, integrations, fixtures and `run`."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import pydantic

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.errors import Invalid, Where, did_you_mean
from pytest_agenteval.mocks.annotations import adapter_for, asks_for, convert, mismatches, signature_of
from pytest_agenteval.mocks.world import mock_for


@dataclass(frozen=True, kw_only=True)
class Supplies:
    """What a suite has for the functions of its agent."""

    where: Where
    fields: Collection[str]  # the names that occur in any case's input
    is_fixture: Callable[[str], bool]
    mocked: Collection[type]  # the classes that any case has a mock of
    real: Sequence[Any] = ()  # the Agent's own integrations
    only_mocks: bool = False
    conversation: bool = False
    config_seen: bool = False  # the agent was made by a function that could read `run.config`


@dataclass(frozen=True)
class Field:
    required: bool
    annotated: bool
    adapter: pydantic.TypeAdapter[Any] | None


@dataclass
class Arguments:
    """Where each parameter of one function comes from."""

    name: str
    run: list[str] = field(default_factory=list)
    integrations: dict[str, Any] = field(default_factory=dict)  # with their annotations
    real: dict[str, Any] = field(default_factory=dict)  # for those of them that a run has no mock of
    fixtures: list[str] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)
    whole: dict[str, Field] = field(default_factory=dict)  # the parameter that takes the input in one piece
    messages: bool = False
    takes_any: bool = False
    makes_agent: bool = False  # what the function gives is the agent, not the answer

    def supplied(self, run: RunContext) -> dict[str, Any]:
        """The arguments that do not come from the input."""
        values = dict.fromkeys(self.run, run) | {name: run.fixtures[name] for name in self.fixtures}
        if self.messages:
            values["messages"] = run.messages
        for name, annotation in self.integrations.items():
            mock = mock_for(run._live, annotation, name)
            values[name] = self.real[name] if mock is None else mock
        return values

    def from_input(self, given: Any, typed: Any = None) -> dict[str, Any]:
        """The arguments that come from the input, each a copy. Raises ValueError.

        `typed` is the input as an Agent's input type has read it, which adds defaults and types.
        """
        fields = given if isinstance(given, dict) else {}
        typed = typed if isinstance(typed, dict) else {}
        values = {name: convert(None, value) for name, value in fields.items()} if self.takes_any else {}
        wanted = [(name, each, given, ()) for name, each in self.whole.items()]
        problems = []
        for name, each in self.fields.items():
            if name in typed and (name not in fields or not each.annotated):
                values[name] = convert(None, typed[name])
            elif name in fields:
                wanted.append((name, each, fields[name], (name,)))  # type: ignore[arg-type]
            elif each.required and not isinstance(given, dict) and len(self.required) == 1:
                wanted.append((name, each, given, ()))
            elif each.required:
                others = [str(other) for other in fields if other not in self.fields]
                problems.append(
                    f'{self.name} needs "{name}", which is no input field, fixture or mocked integration'
                    + (
                        did_you_mean(name, others).replace("choose from", "the input also has")
                        or f"; add input.{name}"
                    )
                )
        for name, each, value, path in wanted:
            try:
                values[name] = convert(each.adapter, value)
            except pydantic.ValidationError as error:
                problems.append(mismatches(error, "input", *path))
        if problems:
            raise ValueError("; ".join(problems))
        return values

    def bind(self, run: RunContext, given: Any, typed: Any = None) -> dict[str, Any]:
        return self.from_input(given, typed) | self.supplied(run)

    @property
    def required(self) -> list[str]:
        return [name for name, each in self.fields.items() if each.required]


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


def split_parameters(
    function: Callable[..., Any], supplies: Supplies, skip: int = 0
) -> tuple[Arguments, list[inspect.Parameter]]:
    """Places `run` and the integrations, which any function may ask for. Returns the other parameters too."""
    arguments, others = Arguments(name_of(function)), []
    for each in list(signature_of(function).parameters.values())[skip:]:
        real = [one for one in supplies.real if asks_for(each.annotation, [type(one)])]
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            arguments.takes_any |= each.kind is each.VAR_KEYWORD
        elif each.kind is each.POSITIONAL_ONLY:
            raise Invalid(
                f'{supplies.where}: arguments come by name, so remove the "/" from {arguments.name}'
            )
        elif each.name == "run" or asks_for(each.annotation, [RunContext]):
            arguments.run.append(each.name)
        elif real or asks_for(each.annotation, supplies.mocked):
            arguments.integrations[each.name] = each.annotation
            if real and not supplies.only_mocks:
                arguments.real[each.name] = real[0]
        else:
            others.append(each)
    return arguments, others


def plan_arguments(function: Callable[..., Any], supplies: Supplies, skip: int = 0) -> Arguments:
    arguments, others = split_parameters(function, supplies, skip)
    for each in others:
        wanted = Field(each.default is each.empty, each.annotation is not Any, adapter_for(each.annotation))
        if each.name == "messages" and supplies.conversation:
            arguments.messages = True
        elif each.name in supplies.fields or (not wanted.required and each.name != "input"):
            arguments.fields[each.name] = wanted
        elif each.name == "input":
            arguments.whole[each.name] = wanted
        elif each.name != "request" and supplies.is_fixture(each.name):  # pytest's `request` is one test's
            arguments.fixtures.append(each.name)
        elif _is_record(each.annotation) and not arguments.whole:
            arguments.whole[each.name] = wanted
        else:
            arguments.fields[each.name] = wanted
    return arguments


def _is_record(annotation: Any) -> bool:
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and (
        issubclass(kind, dict | pydantic.BaseModel) or dataclasses.is_dataclass(kind)
    )
