"""Checks a model's JSON against a schema that the user wrote."""

from collections.abc import Callable
from typing import Any

from pytest_agenteval.errors import Invalid, RunError, Where
from pytest_agenteval.suite.json_schemas import Schema
from pytest_agenteval.suite.matching import TooSlow


def schema_check(schema: dict[str, Any], where: Where) -> Callable[[Any], str]:
    """A function that says what is wrong with a value, or nothing."""
    try:
        checked = Schema(schema)
    except ValueError as error:
        raise Invalid(f"{where}: {error}") from None

    def check(value: Any) -> str:
        try:
            return "; ".join(checked.errors_in(value))
        except TooSlow as error:
            raise RunError("schema", f"{where}: {error}") from None

    return check
