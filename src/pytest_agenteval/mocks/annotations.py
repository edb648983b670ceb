"""What users' annotations ask for: a value of some type, or an integration."""

import ast
import contextlib
import datetime
import inspect
import json
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import pydantic

from pytest_agenteval.suite.cells import Cell, DictCell, ListCell

_WANTS_LIST = {"list_type", "tuple_type", "set_type", "frozen_set_type", "sequence_str"}
_WANTS_CONSTANT = {"literal_error", "enum", "none_required"}
_DOUBTS = {
    int: (re.compile(r" *-?[1-9]\d{0,2}\.000 *"), "this may be thousands; write the number without a point"),
    datetime.datetime: (re.compile(r" *\d{1,8}(\.\d+)? *"), "write the time as in 2026-03-01 12:00"),
}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """With annotations evaluated. One that names a type imported only for type checkers stays text."""
    signature = inspect.signature(function)
    inner = inspect.unwrap(getattr(function, "func", function))
    module = sys.modules.get(getattr(inner, "__module__", ""))
    scope = getattr(inner, "__globals__", vars(module) if module else {})

    def evaluated(annotation: Any) -> Any:
        if annotation is signature.empty:
            return Any
        holder = types.SimpleNamespace(__annotations__={"it": annotation})
        try:
            return typing.get_type_hints(holder, scope, include_extras=True)["it"]
        except Exception:
            return annotation

    return signature.replace(
        parameters=[
            each.replace(annotation=evaluated(each.annotation)) for each in signature.parameters.values()
        ],
        return_annotation=evaluated(signature.return_annotation),
    )


def asks_for(annotation: Any, kinds: Iterable[type]) -> bool:
    """Whether an object of one of these classes is what the annotation asks for."""
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(asks_for(member, kinds) for member in typing.get_args(annotation))
    if origin is Annotated:
        return asks_for(typing.get_args(annotation)[0], kinds)
    if isinstance(annotation, str):
        name = annotation.removesuffix(" | None").rpartition(".")[2]
        return any(parent.__name__ == name for kind in kinds for parent in kind.__mro__)
    wanted = origin or annotation
    if not isinstance(wanted, type) or wanted.__module__ in ("builtins", "typing", "collections.abc"):
        return False
    members = [name for name in dir(wanted) if name[0] != "_"] if vars(wanted).get("_is_protocol") else []
    return any(
        wanted in kind.__mro__ or (members and all(hasattr(kind, name) for name in members)) for kind in kinds
    )


def adapter_for(annotation: Any) -> pydantic.TypeAdapter[Any] | None:
    """None where the annotation is not a type of data, so that nothing can be converted to it."""
    if isinstance(annotation, str):
        return None
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
    except (pydantic.PydanticUserError, NameError):
        return None
    return adapter


def without_cells(value: Any) -> Any:
    """A deep copy of loaded data, made of ordinary text, lists and dicts."""
    if isinstance(value, dict):
        return {key: without_cells(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_cells(item) for item in value]
    return str(value) if isinstance(value, Cell) else value


def convert(adapter: pydantic.TypeAdapter[Any] | None, value: Any) -> Any:
    """A copy of loaded data, as the adapter's type. Raises pydantic.ValidationError."""
    if adapter is None:
        return without_cells(value)
    read, converted = _validated(adapter, value)
    _refuse_guesses(read, converted, ())
    return converted


def _validated(adapter: pydantic.TypeAdapter[Any], value: Any) -> tuple[Any, Any]:
    """The value with its cells as they were last read, and what the adapter made of that."""
    # Pydantic's errors say where a cell was first read in a way that the type does not want.
    for _ in range(3):  # text, then the list that it spells, then that list's items
        try:
            return value, adapter.validate_python(without_cells(value))
        except pydantic.ValidationError as mismatch:
            before = value
            for error in mismatch.errors(include_url=False):
                value = _reread(value, error["loc"], error["type"])
            if value == before:
                raise
    return value, adapter.validate_python(without_cells(value))


def _refuse_guesses(given: Any, converted: Any, path: tuple[int | str, ...]) -> None:
    """Pydantic reads `1.000` as 1, and a spreadsheet's `46082.5` as a time in 1970."""
    if isinstance(given, dict):
        for key, item in given.items():
            part = converted.get(key) if isinstance(converted, dict) else getattr(converted, str(key), None)
            _refuse_guesses(item, part, (*path, key))
    elif isinstance(given, list) and isinstance(converted, list | tuple):
        for index, (item, part) in enumerate(zip(given, converted, strict=False)):
            _refuse_guesses(item, part, (*path, index))
    elif isinstance(given, Cell) and (doubt := _DOUBTS.get(type(converted))) and doubt[0].fullmatch(given):
        error: Any = {"type": "value_error", "loc": path, "input": str(given), "ctx": {"error": doubt[1]}}
        raise pydantic.ValidationError.from_exception_data("cell", [error])


def _reread(value: Any, path: tuple[int | str, ...], complaint: str) -> Any:
    for depth, key in enumerate(path):  # a path also holds the names of a union's members
        if isinstance(value, dict) and key in value:
            return value | {key: _reread(value[key], path[depth + 1 :], complaint)}
        if isinstance(value, list) and isinstance(key, int) and key < len(value):
            return [*value[:key], _reread(value[key], path[depth + 1 :], complaint), *value[key + 1 :]]
    if complaint == "string_type" and isinstance(value, ListCell | DictCell):
        return value.text
    if complaint == "string_type" and type(value) is int:
        return str(value)
    if complaint in _WANTS_LIST and isinstance(value, Cell):
        if value.strip().startswith("['"):  # as pandas writes a list
            with contextlib.suppress(ValueError, SyntaxError):
                return ast.literal_eval(value.strip())
        return [Cell(item.strip()) for item in value.split(";") if item.strip()]
    if complaint in _WANTS_CONSTANT and isinstance(value, Cell):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def mismatches(error: pydantic.ValidationError, *prefix: str) -> str:
    """A failed validation in one line, for a person or a model."""
    lines = []
    for each in error.errors(include_url=False)[:10]:
        path = ".".join(map(str, (*prefix, *each["loc"])))
        got = "" if each["type"] == "missing" else f" (got {each['input']!r:.80})"
        lines.append(f"{path}: {each['msg']}{got}".removeprefix(": "))
    return "; ".join(lines)
