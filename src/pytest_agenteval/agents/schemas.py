"""Checks a model's JSON against a schema that the user wrote."""

import itertools
from collections.abc import Callable
from typing import Any

from pytest_agenteval.errors import Invalid, Where


def schema_check(schema: dict[str, Any], where: Where) -> Callable[[Any], str]:
    """A function that says what is wrong with a value, or nothing. No remote `$ref` is fetched."""
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise Invalid(f"{where}: this is not a JSON Schema: {error.message} at {error.json_path}") from None
    validator = kind(schema, registry=referencing.Registry())

    def check(value: Any) -> str:
        errors = itertools.islice(validator.iter_errors(value), 10)
        return "; ".join(f"{error.json_path}: {error.message:.300}" for error in errors)

    return check
