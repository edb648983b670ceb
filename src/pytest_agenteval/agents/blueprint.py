"""An Agent made ready for a suite: its tools built, and its settings worked out for each variant."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic

from pytest_agenteval.agents.agent import Agent
from pytest_agenteval.agents.arguments import Arguments, Supplies, name_of, plan_arguments
from pytest_agenteval.agents.mcp_tools import check_server
from pytest_agenteval.agents.output import OutputType, output_type
from pytest_agenteval.agents.tools import STOP, Tool, declared_tool, function_tool
from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.mocks.annotations import adapter_for, convert, mismatches, signature_of
from pytest_agenteval.records import plain
from pytest_agenteval.suite.load import parse_model
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.schema import McpServer, Model, ToolSpec, Variant
from pytest_agenteval.suite.spec import read_spec
from pytest_agenteval.templates import placeholders


@dataclass(frozen=True)
class Settings:
    """The part of an Agent that `config` and variants can change."""

    system_prompt: str | None
    prompt: str | None
    model: Any
    max_retries: pydantic.NonNegativeInt
    max_steps: pydantic.PositiveInt
    stop_execution: bool

    @functools.cached_property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(placeholders(f"{self.system_prompt or ''}\n{self.prompt or ''}")))


SETTINGS = [each.name for each in dataclasses.fields(Settings)]


@dataclass(frozen=True)
class Blueprint:
    agent: Agent
    where: Where
    tools: dict[str, Tool]
    servers: list[McpServer]
    validators: list[tuple[Callable[..., Any], Arguments]]
    functions: list[Arguments]  # of each tool and validator that is the user's own code
    input: pydantic.TypeAdapter[Any] | None
    output: OutputType | None

    @functools.cached_property
    def input_fields(self) -> list[str]:
        kind = self.agent.input
        return list(getattr(kind, "model_fields", None) or getattr(kind, "__annotations__", ()))

    def typed_input(self, given: Any) -> Any:
        """The input as the Agent's type wants it, with that type's defaults. Raises ValueError."""
        value = convert(self.input, given)
        if isinstance(value, pydantic.BaseModel):
            value = value.root if isinstance(value, pydantic.RootModel) else dict(value)
        elif dataclasses.is_dataclass(value):
            value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        if self.input and isinstance(given, dict) and isinstance(value, dict):
            return convert(None, given) | value
        return value

    def settings(self, variant: Variant, config: Mapping[str, Any]) -> Settings:
        values = {name: config.get(name, getattr(self.agent, name)) for name in SETTINGS}
        if variant.replaces is not None and variant.system_prompt is not None:
            if variant.replaces not in (values["system_prompt"] or ""):
                raise Invalid(
                    f'{variant.at("replaces")}: variant "{variant.name}" would change nothing: '
                    "the agent's system prompt does not hold the text of `replaces`; copy it exactly"
                )
            values["system_prompt"] = values["system_prompt"].replace(variant.replaces, variant.system_prompt)
        elif variant.system_prompt is not None:
            values["system_prompt"] = variant.system_prompt
        if values["model"] is not None and not isinstance(values["model"], Model):
            values["model"] = parse_model(plain(values["model"]), self.where)
        try:
            settings: Settings = _settings_adapter().validate_python(values)
        except pydantic.ValidationError as error:
            raise Invalid(f"{self.where}: the agent's {mismatches(error)}") from None
        if settings.stop_execution and STOP in self.tools:
            raise Invalid(f'{self.where}: `stop_execution` adds a tool named "{STOP}"; rename yours')
        return settings


@functools.cache
def _settings_adapter() -> pydantic.TypeAdapter[Settings]:
    return pydantic.TypeAdapter(Settings)


def draw_up(agent: Agent, supplies: Supplies) -> Blueprint:
    where = supplies.where
    supplies = dataclasses.replace(supplies, real=agent.integrations)
    problems = Problems()
    tools: dict[str, Tool] = {}
    servers, validators, output = [], [], None
    for entry in agent.tools:
        with problems.gather():
            given = _tool_spec(entry, where) if isinstance(entry, Mapping) else entry
            if isinstance(given, ToolSpec) and given.mcp:
                check_server(given.mcp)
                servers.append(given.mcp)
                continue
            tool = (
                declared_tool(given)
                if isinstance(given, ToolSpec)
                else function_tool(_own(given, supplies), supplies)
            )
            if tools.setdefault(tool.name, tool) is not tool:
                problems.append(f'{where}: two tools are named "{tool.name}"; rename one')
    for validator in agent.validators:
        with problems.gather():
            if not signature_of(_own(validator, supplies)).parameters:
                raise Invalid(f"{where}: give the validator {name_of(validator)} a parameter for the output")
            validators.append((validator, plan_arguments(validator, supplies, skip=1)))
    with problems.gather():
        output = output_type(agent.output, where)
    input_type = None if agent.input is None else adapter_for(agent.input)
    if agent.input is not None and input_type is None:
        problems.append(f"{where}: `input` is not a type of data; use a pydantic model or a dataclass")
    problems.raise_any()
    functions = [tool.arguments for tool in tools.values() if tool.arguments] + [
        each for _, each in validators
    ]
    return Blueprint(agent, where, tools, servers, validators, functions, input_type, output)


def _tool_spec(entry: Mapping[str, Any], where: Where) -> ToolSpec:
    problems = Problems()
    spec = read_spec(ToolSpec, plain(entry), Place(*where), problems)
    problems.raise_any()
    return spec


def _own(function: Any, supplies: Supplies) -> Callable[..., Any]:
    if not callable(function):
        raise Invalid(f"{supplies.where}: a tool or validator must be a function, not {function!r:.80}")
    owner = getattr(function, "__self__", None)
    if (supplies.only_mocks or supplies.mocked) and any(owner is real for real in supplies.real):
        raise Invalid(
            f"{supplies.where}: {name_of(function)} is a method of the real {type(owner).__name__}, "
            "which no mock can replace; write a function with a parameter of that type"
        )
    return function  # type: ignore[no-any-return]


def prompt_values(settings: Settings, typed_input: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """What each `{name}` in the prompts stands for. Raises ValueError."""
    known = {**config, "input": typed_input, **(typed_input if isinstance(typed_input, dict) else {})}
    for name in settings.placeholders:
        if name not in known:
            raise ValueError(
                f"the prompt holds {{{name}}}, which is not in the input or the config "
                f"(write {{{{{name}}}}} for the text itself){did_you_mean(name, map(str, known))}"
            )
    return {name: known[name] for name in settings.placeholders}
