"""The tools of an Agent: functions, and those answered from YAML."""

import asyncio
import functools
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from pytest_agenteval.agents.arguments import Arguments, Supplies, split_parameters
from pytest_agenteval.agents.calls import call_agent, is_async
from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.schemas import schema_check
from pytest_agenteval.errors import Invalid, Where
from pytest_agenteval.mocks.annotations import adapter_for, convert, mismatches
from pytest_agenteval.mocks.behaviour import Script, check_rules
from pytest_agenteval.suite.schema import ToolSpec

STOP = "stop_execution"


class ToolError(Exception):
    """Its text goes back to the model as it is."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    call: Callable[[RunContext, dict[str, Any]], Awaitable[Any]]
    arguments: Arguments | None = None  # of a function
    blocks: bool = False  # it is a plain `def`

    @functools.cached_property
    def offer(self) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        return {
            "type": "function",
            "function": {"name": self.name, **described, "parameters": self.parameters},
        }


class _WithoutTitles(GenerateJsonSchema):
    """Titles only repeat the names, and are paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema_of(adapter: pydantic.TypeAdapter[Any]) -> dict[str, Any]:
    schema = adapter.json_schema(schema_generator=_WithoutTitles)
    schema.pop("title", None)
    return schema


def function_tool(function: Callable[..., Any], supplies: Supplies) -> Tool:
    from docstring_parser import parse

    arguments, chosen = split_parameters(function, supplies)
    _check_name(arguments.name, supplies.where)
    doc = parse(inspect.getdoc(getattr(function, "func", function)) or "")
    described = {each.arg_name: each.description for each in doc.params if each.description}
    fields: dict[str, Any] = {}
    for each in chosen:
        # Aliases, because a parameter may be named like one of BaseModel's own attributes.
        notes = {"alias": each.name} | (
            {"description": described[each.name]} if each.name in described else {}
        )
        default = ... if each.default is each.empty else each.default
        fields[f"p{len(fields)}"] = (Annotated[each.annotation, pydantic.Field(**notes)], default)  # type: ignore[call-overload]
    try:
        config = pydantic.ConfigDict(extra="allow" if arguments.takes_any else "forbid")
        adapter = pydantic.TypeAdapter(pydantic.create_model(arguments.name, __config__=config, **fields))
        schema = json_schema_of(adapter)
    except (pydantic.PydanticUserError, NameError):
        odd = ", ".join(_described(each) for each in chosen if not adapter_for(each.annotation))
        raise Invalid(
            f"{supplies.where}: a model cannot write {odd} of the tool {arguments.name} as JSON; "
            "if that is an integration, mock it under `integrations` or give it to the Agent"
        ) from None
    names = {place: each.name for place, each in zip(fields, chosen, strict=True)}

    def keywords(run: RunContext, args: dict[str, Any]) -> dict[str, Any]:
        try:
            values = convert(adapter, args)
        except pydantic.ValidationError as error:
            raise ToolError(f"invalid arguments: {mismatches(error)}") from None
        return {names.get(place, place): value for place, value in values} | arguments.supplied(run)

    def call(run: RunContext, args: dict[str, Any]) -> Awaitable[Any]:
        return call_agent(function, functools.partial(keywords, run, args))

    return Tool(
        arguments.name, (doc.description or "").strip(), schema, call, arguments, not is_async(function)
    )


def declared_tool(spec: ToolSpec) -> Tool:
    name = spec.name or ""
    _check_name(name, spec.at("name"))
    schema = spec.parameters or {"type": "object", "properties": {}}
    if schema.get("type") != "object" and "properties" not in schema:
        raise Invalid(
            f"{spec.at('parameters')}: `parameters` is the JSON Schema of an object; "
            "write it as {type: object, properties: {city: {type: string}}}"
        )
    schema = {"type": "object"} | schema
    check = schema_check(schema, spec.at("parameters")) if spec.parameters else None
    properties = schema.get("properties", {})
    rules = check_rules(spec.behaviour, properties)
    defaults = {
        key: each.get("default") if isinstance(each, dict) else None for key, each in properties.items()
    }

    async def call(run: RunContext, args: dict[str, Any]) -> Any:
        if check and (problem := check(args)):
            raise ToolError(f"invalid arguments: {problem}")
        script = run._live.attached.setdefault(f"tool {name}", Script(rules))
        answer = script.answer(defaults | args, {})
        await asyncio.sleep(answer.latency_s)
        return answer.give()

    return Tool(name, spec.description, schema, call)


async def _stop(run: RunContext, args: dict[str, Any]) -> None:
    """The loop ends the run, once the other calls of the same reply are done."""


STOP_TOOL = Tool(
    STOP,
    "Give up, when the task cannot be done as asked.",
    {
        "type": "object",
        "properties": {"reason": {"type": "string", "description": "Why it cannot be done"}},
        "required": ["reason"],
    },
    _stop,
)


def _described(parameter: inspect.Parameter) -> str:
    return f'"{parameter.name}: {getattr(parameter.annotation, "__name__", parameter.annotation)}"'


def _check_name(name: str, where: Where) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise Invalid(
            f'{where}: providers refuse the tool name "{name}"; use up to 64 letters, digits, _ and -'
        )
