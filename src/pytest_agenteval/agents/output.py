"""The type of an Agent's answer: how the model is told of it, and how the answer is read."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pydantic

from pytest_agenteval.agents.schemas import schema_check
from pytest_agenteval.agents.tools import json_schema_of
from pytest_agenteval.errors import Invalid, Rejected, Where
from pytest_agenteval.llm.messages import json_in
from pytest_agenteval.llm.prices import supports_schema
from pytest_agenteval.mocks.annotations import mismatches
from pytest_agenteval.suite.schema import Model

INVALID_OUTPUT = "invalid_output"


@dataclass(frozen=True)
class OutputType:
    schema: dict[str, Any]
    convert: Callable[[Any], Any]  # raises ValueError

    @functools.cached_property
    def instruction(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"Give your final answer as JSON alone, matching this JSON Schema:\n{schema}"

    def response_format(self, model: Model) -> dict[str, Any] | None:
        if self.schema.get("type") != "object" or not supports_schema(model):  # OpenAI takes only objects
            return None
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": self.schema}}

    def read(self, text: str) -> Any:
        try:
            return self.convert(self._value(text))
        except ValueError as error:
            problem = mismatches(error) if isinstance(error, pydantic.ValidationError) else error
            raise Rejected(f"The answer does not match the JSON Schema: {problem}", INVALID_OUTPUT) from None

    def _value(self, text: str) -> Any:
        try:
            return json_in(text)
        except ValueError:
            if self.schema.get("type") == "string":  # a label, written without its quotes
                return text.strip()
            raise ValueError("it is not JSON") from None


def takes_schema_beside_tools(model: Model) -> bool:
    """OpenAI's models choose between a tool and the schema. Others are forced into the schema, or refuse."""
    return (model.provider == "azure" or (model.provider == "openai" and not model.api_base)) and (
        model.model.removeprefix("ft:").startswith(("gpt-4", "gpt-5", "gpt-6", "o1", "o3", "o4"))
    )


def output_type(output: Any, where: Where) -> OutputType | None:
    """None for text."""
    if output is None or output is str:
        return None
    if isinstance(output, dict):
        check = schema_check(output, where)

        def checked(value: Any) -> Any:
            if problem := check(value):
                raise ValueError(problem)
            return value

        return OutputType(output, checked)
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(output)
        return OutputType(json_schema_of(adapter), lambda value: adapter.validate_json(json.dumps(value)))
    except (pydantic.PydanticUserError, NameError):
        raise Invalid(
            f"{where}: a model cannot write {output!r} as JSON; "
            "use a pydantic model, a dataclass or a JSON Schema"
        ) from None
