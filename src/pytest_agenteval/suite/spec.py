"""Checks a mapping from a user's file against its model, and gathers every problem with its line."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.fields import FieldInfo

from pytest_agenteval.errors import Problems, Where, did_you_mean
from pytest_agenteval.suite.cells import DictCell, ListCell
from pytest_agenteval.suite.limits import MAX_PROBLEMS_PER_FILE
from pytest_agenteval.suite.places import Place

_TEXTS = (str, str | None, list[str], list[str] | None, dict[str, str])
_NUMBERS = (int, float, int | None, float | None)
_WANTED = {
    "string_type": "text",
    "int_": "a whole number",
    "float_": "a number",
    "finite_number": "a finite number",
    "bool_": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "invalid_key": "a mapping with text as keys",
    "greater_than_equal": "at least {ge:,.15g}",
    "greater_than": "more than {gt:,.15g}",
    "less_than_equal": "at most {le:,.15g}",
    "literal_error": "{expected}",
}


@dataclass
class _Reading:
    """What the models inside one value share while it is checked."""

    problems: Problems
    around: list[Place]  # of the mappings being checked, innermost last
    places: dict[int, Place] = field(default_factory=dict)  # by the id() of each mapping

    def index(self, value: Any, place: Place) -> None:
        if isinstance(value, dict):
            self.places.setdefault(id(value), place)
        if place.inside and isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if key != "cases":  # they are checked apart, and may be many
                    self.index(item, place.at(key))


class Spec(BaseModel):
    """A mapping in a user's file, which remembers where it stood."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    _place: Place = PrivateAttr(default_factory=lambda: Place(Path("suite.yaml")))

    def at(self, *keys: str | int) -> Where:
        """Where this mapping stands, or the value at `keys` inside it, as deep as that is known."""
        return self._place.at(*keys).where

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__  # wherever they stood

    def finish(self) -> Iterator[str]:
        """Read the files that it names, and yield what is wrong between its keys. May raise Invalid."""
        return iter(())

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        reading = info.context
        if not isinstance(reading, _Reading) or not isinstance(data, dict):
            return validate(data)
        place = reading.places.get(id(data)) or reading.around[-1].at(info.field_name, None)
        given, wrong = _known_keys(cls, data, place)
        reading.around.append(place)
        try:
            spec = validate(given)
        except ValidationError as error:
            wrong += _explain(error, cls, data, place)
            spec = cls.model_construct()  # a stand-in, so that the mappings around it are still checked
        reading.around.pop()
        spec._place = place
        reading.problems.extend(wrong)
        if not wrong:
            with reading.problems.gather():
                reading.problems.extend(spec.finish())
        return spec


S = TypeVar("S", bound=Spec)


def read_spec(kind: type[S], data: dict[Any, Any], place: Place, problems: Problems) -> S:
    """The result is fit for use only if no problem was added."""
    reading = _Reading(problems, [place])
    reading.index(data, place)
    return kind.model_validate(data, context=reading)


def problems_of(info: ValidationInfo) -> Problems:
    """Where a field's validator reports what has a line of its own."""
    return info.context.problems if isinstance(info.context, _Reading) else Problems()


def listed(value: Any) -> Any:
    """One value is as good as a list of one."""
    return value if isinstance(value, list) or value is None else [value]


def as_typed(value: Any, place: Place) -> Any:
    """A number, boolean or JSON cell as the text that was typed. Anything else stays."""
    if isinstance(value, int | float):
        return place.typed or json.dumps(value)
    return value.text if isinstance(value, ListCell | DictCell) else value


def shown(value: Any) -> str:
    """A wrong value, short enough for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    text = "empty" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 40 else text[:39] + "…"


@functools.cache
def keys_of(kind: type[Spec]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in kind.model_fields.items()}


def _known_keys(kind: type[Spec], data: dict[Any, Any], place: Place) -> tuple[dict[str, Any], list[str]]:
    keys = keys_of(kind)
    given = {}
    wrong: list[str] = []
    for key, value in data.items():
        if key not in keys:
            if len(wrong) < MAX_PROBLEMS_PER_FILE:
                wrong.append(f'{place.at(key)}: unknown key "{key}"{did_you_mean(str(key), keys)}')
        elif keys[key].annotation in _TEXTS and value is not None:
            given[key] = _texts(value, place.at(key), keys[key].annotation in _TEXTS[:2])
        elif keys[key].annotation in _NUMBERS and isinstance(value, bool):
            given[key] = json.dumps(value)  # pydantic would take true for 1
        elif value is not None or not isinstance(keys[key].default, str | list | dict):
            given[key] = value  # but `metrics:` with nothing under it is as good as left out
    return given, wrong


def _texts(value: Any, place: Place, single: bool) -> Any:
    if isinstance(value, list) and not single:
        return [as_typed(item, place.at(index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and not single:
        return {key: as_typed(item, place.at(key)) for key, item in value.items()}
    return as_typed(value, place)


def _explain(error: ValidationError, kind: type[Spec], data: dict[Any, Any], place: Place) -> Iterator[str]:
    wanted: dict[tuple[Any, ...], list[str]] = {}  # a value fails once for each of the types that it may have
    values = {}
    for each in error.errors(include_url=False)[:MAX_PROBLEMS_PER_FILE]:
        path, value = _follow(data, each["loc"])
        context = each.get("ctx", {})
        key = str(each["loc"][0])
        if each["type"] == "missing":
            yield f'{place}: "{key}" is missing; add it. {keys_of(kind)[key].description}'
        elif each["type"] == "value_error":
            yield f"{place.at(*path)}: {context['error']}"
        elif each["type"] in ("too_short", "string_too_short"):
            yield f'{place.at(*path)}: "{key}" is empty; fill it in, or remove it'
        else:
            phrases = (phrase for sign, phrase in _WANTED.items() if each["type"].startswith(sign))
            wanted.setdefault(path, []).append(next(phrases, "something else").format_map(context))
            values[path] = value
    for path, kinds in wanted.items():
        if not any(other[: len(path)] == path and other != path for other in wanted):
            yield f"{place.at(*path)}: {_mismatch(path, values[path], kinds, keys_of(kind)[path[0]])}"


def _follow(value: Any, steps: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    """The part of pydantic's path that is in the data (it also names types), and the value there."""
    path = []
    for step in steps:
        if step in (
            value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        ):
            path.append(step)
            value = value[step]
    return tuple(path), value


def _mismatch(path: tuple[Any, ...], value: Any, kinds: list[str], key: FieldInfo) -> str:
    name = f'"{path[0]}"' if len(path) == 1 else f'each entry of "{path[0]}"'
    wanted = " or ".join(dict.fromkeys(kinds))
    # Text in the place of a list or mapping may be a header or a URL, with its secret.
    found = "text" if isinstance(value, str) and {"a list", "a mapping"} & set(kinds) else shown(value)
    fix = key.description
    if "text" in kinds and isinstance(value, dict | list):
        fix = 'Put text that starts with { or [, or holds ": ", in quotes.'
    return f"{name} must be {wanted}, not {found}. {fix}"
