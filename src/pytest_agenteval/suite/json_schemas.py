"""Validates against a user's JSON Schema, without fetching anything and without hanging."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from pytest_agenteval.suite.matching import compile_regex, frozen, leaves, search

MAX_ERRORS = 10


class Schema:
    """Raises ValueError for a schema that is not valid, or that refers to another document."""

    def __init__(self, schema: Any) -> None:
        import jsonschema
        import referencing

        if not isinstance(schema, dict) or not schema:
            raise ValueError("the schema must be a mapping with at least one rule")
        dialect: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            dialect.check_schema(schema, format_checker=None)
        except jsonschema.SchemaError as error:
            raise ValueError(f"not a valid JSON Schema, at {error.json_path}: {error.message}") from None
        self._schema = _without_dialects(schema)
        self._validator = _bounded(dialect)(self._schema, registry=referencing.Registry())
        self._check_references(dialect)
        self.wants_text = _wants_text(schema)

    def __str__(self) -> str:
        return str(self._schema)

    def _check_references(self, dialect: Any) -> None:
        import referencing.exceptions
        import referencing.jsonschema

        specification = referencing.jsonschema.specification_with(dialect.ID_OF(dialect.META_SCHEMA))
        root = specification.create_resource(self._schema)
        pending = [(root, referencing.Registry().resolver_with_root(root))]
        while pending:
            resource, resolver = pending.pop()
            pending += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
            rules = resource.contents if isinstance(resource.contents, dict) else {}
            for pattern in (*rules.get("patternProperties", ()), rules.get("pattern", "")):
                compile_regex(pattern)
            try:
                resolver.lookup(rules.get("$ref", ""))
            except referencing.exceptions.Unresolvable:
                raise ValueError(
                    f'the $ref "{rules["$ref"]}" is not in the schema, and nothing is fetched; '
                    "copy what it names under $defs"
                ) from None
        # jsonschema tries the patterns for this pair of keywords itself, with no time limit.
        if {"patternProperties", "unevaluatedProperties"} <= {s for p, _ in leaves(self._schema) for s in p}:
            raise ValueError("beside patternProperties, write additionalProperties for unevaluatedProperties")

    def errors_in(self, value: Any) -> list[str]:
        found = itertools.islice(self._validator.iter_errors(value), MAX_ERRORS)
        return [f"{error.json_path[:200]}: {_shortened(error.message)}" for error in found]


def _wants_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    if "type" in schema:
        return "string" in schema["type"]
    return (
        not schema.keys().isdisjoint(("pattern", "minLength", "maxLength"))
        or any(isinstance(choice, str) for choice in schema.get("enum", [schema.get("const")]))
        or any(_wants_text(branch) for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ()))
    )


def _shortened(message: str) -> str:
    # A message starts with the value, and ends with what is wrong with it.
    return message if len(message) <= 200 else f"{message[:80]}…{message[-120:]}"


def _without_dialects(schema: Any) -> Any:
    """Wherever jsonschema meets `$schema`, it goes back to its own keywords from ours."""
    if isinstance(schema, list):
        return [_without_dialects(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: item if key in ("const", "enum") else _without_dialects(item)
        for key, item in schema.items()
        if not (key == "$schema" and isinstance(item, str))
    }


@functools.cache
def _bounded(dialect: Any) -> Any:
    """The dialect, with a time limit on every pattern and a linear `uniqueItems`."""
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not search(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
        for wanted, key in itertools.product(patterns, value if isinstance(value, dict) else ()):
            if search(wanted, key):
                yield from validator.descend(value[key], patterns[wanted], path=key, schema_path=wanted)

    def additional(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {key: item for key, item in value.items() if not any(search(p, key) for p in patterns)}
            schema = {"properties": schema.get("properties", {})}
        return dialect.VALIDATORS["additionalProperties"](validator, rule, value, schema)

    def unique(validator: Any, wanted: bool, value: Any, schema: Any) -> Iterator[Any]:
        if wanted and isinstance(value, list) and len(set(map(frozen, value))) < len(value):
            yield ValidationError("an item is there twice")

    keywords = {
        "pattern": pattern,
        "patternProperties": by_pattern,
        "additionalProperties": additional,
        "uniqueItems": unique,
    }
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
