"""Checks of the output."""

import typing
import unicodedata
from typing import Annotated, Any

import pydantic

from pytest_agenteval.metrics.comparing import (
    check_items,
    check_leaves,
    check_pattern,
    is_slow,
    leaves_score,
    list_score,
)
from pytest_agenteval.metrics.labels import distinct_labels, expected_label, label_of
from pytest_agenteval.metrics.params import ModeText, Setting, Texts, as_list
from pytest_agenteval.metrics.reading import (
    brief,
    expected_at,
    failed_as_expected,
    kept,
    no_output,
    output_at,
    require_answer,
    some,
)
from pytest_agenteval.metrics.registry import Absent, Score, Unmeasurable, metric
from pytest_agenteval.records import Case, Run
from pytest_agenteval.suite.cells import Cell, DictCell
from pytest_agenteval.suite.files import read_data
from pytest_agenteval.suite.json_schemas import Schema
from pytest_agenteval.suite.matching import leaves, matches, number_in, numbers_within, spelled
from pytest_agenteval.suite.schema import Suite
from pytest_agenteval.suite.text import beside
from pytest_agenteval.templates import as_text


def _field(case: Case, path: str | None, expected_path: str | None, mode: str, **_: Any) -> Any:
    expected = expected_at(case, path, expected_path)
    check_pattern(expected, mode)
    return expected


@metric(needs=_field, slow=is_slow)
def field_match(
    run: Run,
    path: str | None = None,
    expected_path: str | None = None,
    mode: ModeText = "exact",
    coerce: bool = False,
) -> Score[bool]:
    """The output, or one field of it, matches the expected one."""
    require_answer(run)
    expected = expected_at(run.case, path, expected_path)
    try:
        actual = output_at(run, path)
        if matches(actual, expected, mode, coerce):
            return Score(True)
        if isinstance(actual, str) and isinstance(expected, dict | list):
            actual = output_at(run, path, as_json=True)
            if matches(actual, expected, mode, coerce):
                return Score(True)
    except LookupError as error:
        return Score(False, f"expected {brief(expected)}, but {error}", expected=kept(expected))
    reason = f"expected {brief(expected)}, got {brief(actual)}"
    if not coerce and matches(actual, expected, coerce=True):
        reason += "; `coerce: true` would make them equal"
    return Score(False, reason, expected=kept(expected), actual=kept(actual))


def _values(case: Case, value: Any, values: Any, path: str | None, **_: Any) -> list[Any]:
    if value is None and values is None:
        return _texts(expected_at(case, path))
    return as_list(value if values is None else values)


def _texts(given: Any) -> list[Any]:
    wanted = as_list(given.text if isinstance(given, DictCell) else given)
    if not wanted or not all(isinstance(each, str | int | float) and each != "" for each in wanted):
        raise ValueError(f"{brief(given)} is nothing to look for; give texts or numbers, none of them empty")
    return wanted


def _check_values(suite: Suite, value: Any, values: Any, **_: Any) -> None:
    if value is not None and values is not None:
        raise ValueError("it has both `value` and `values`; keep one")


# An explicit null is refused too: `value: #1` is one, and would fall back on `expected.output`.
Values = Annotated[Any, pydantic.AfterValidator(_texts)]


@metric(check=_check_values, needs=_values)
def contains(
    run: Run, value: Values = None, values: Values = None, path: str | None = None, ignore_case: bool = False
) -> Score[bool]:
    """The output's text holds all of the values."""
    try:
        text = _text_at(run, path, ignore_case)
    except LookupError as error:
        return Score(False, str(error))
    missing = [each for each in _values(run.case, value, values, path) if not _holds(text, each, ignore_case)]
    return Score(False, f"the output lacks {some(missing)}") if missing else Score(True)


@metric(check=_check_values, needs=_values)
def not_contains(
    run: Run, value: Values = None, values: Values = None, path: str | None = None, ignore_case: bool = False
) -> Score[bool]:
    """The output's text holds none of the values."""
    try:
        text = _text_at(run, path, ignore_case)
    except LookupError as error:
        raise Unmeasurable(str(error)) from None
    if not path and not text.strip():
        raise Unmeasurable("the output is empty")
    found = [each for each in _values(run.case, value, values, path) if _plain(each, ignore_case) in text]
    return Score(False, f"the output holds {some(found)}") if found else Score(True)


def _text_at(run: Run, path: str | None, ignore_case: bool) -> str:
    output = output_at(run, path)
    if output is None:
        return ""
    if not isinstance(output, str):
        # JSON escapes quotes and line breaks, so the texts inside follow it as they are.
        texts = (text for _, text in leaves(output) if isinstance(text, str))
        output = "\0".join([as_text(output), *texts])
    return _plain(output, ignore_case)


def _plain(value: Any, ignore_case: bool) -> str:
    text = as_text(value)
    return unicodedata.normalize("NFC", text.casefold() if ignore_case else text)


def _holds(text: str, value: Any, ignore_case: bool) -> bool:
    number = spelled(value) if isinstance(value, Cell) else value
    if isinstance(number, bool | str) or (wanted := number_in(number)) is None:
        return _plain(value, ignore_case) in text
    return wanted in numbers_within(text)  # 128 does not hold 8


def _subset(case: Case, path: str | None, expected_path: str | None, modes: Any, **_: Any) -> Any:
    try:
        expected = expected_at(case, path, expected_path)
    except Absent:
        expected = expected_at(case, None, expected_path)  # it describes only what `path` points at
    return check_leaves(expected, "expected.output", modes)


@metric(share=True, needs=_subset, slow=is_slow)
def json_subset(
    run: Run,
    path: str | None = None,
    expected_path: str | None = None,
    modes: dict[str, ModeText] | None = None,
    coerce: bool = False,
) -> Score[float]:
    """Share of the expected output's leaves that the output matches."""
    require_answer(run)
    expected = _subset(run.case, path, expected_path, modes)
    try:
        actual = output_at(run, path, as_json=True)
    except LookupError as error:
        return Score(0.0, str(error))
    return leaves_score(actual, expected, modes, coerce)


def _items(case: Case, path: str | None, expected_path: str | None, key: Any, fields: Any, **_: Any) -> Any:
    return check_items(expected_at(case, path, expected_path), "expected.output", key, fields)


@metric(share=True, needs=_items)
def list_match(
    run: Run,
    path: str | None = None,
    expected_path: str | None = None,
    key: Texts | None = None,
    fields: Texts | None = None,
    coerce: bool = False,
) -> Score[float]:
    """F1 of a list in the output against the expected one, in any order."""
    require_answer(run)
    expected = _items(run.case, path, expected_path, key, fields)
    try:
        actual = output_at(run, path, as_json=True)
    except LookupError as error:
        return Score(0.0, str(error))
    if not isinstance(actual, list):
        return Score(0.0, f"expected a list, got {brief(actual)}")
    return list_score(actual, expected, key, fields, coerce)


def _schema_in_file(name: Any, info: pydantic.ValidationInfo) -> Schema:
    where = typing.cast(Setting, info.context).where
    return Schema(read_data(beside(where, str(name)), where))


def _check_schema(suite: Suite, schema: Any, schema_file: Any, **_: Any) -> None:
    if (schema is None) == (schema_file is None):
        raise ValueError("give it either `schema` or `schema_file`")


@metric(check=_check_schema, slow=lambda **_: True)
def json_schema(
    run: Run,
    schema: Annotated[Schema | None, pydantic.PlainValidator(Schema)] = None,
    schema_file: Annotated[Schema | None, pydantic.PlainValidator(_schema_in_file)] = None,
    path: str | None = None,
) -> Score[bool]:
    """The output is valid under a JSON Schema."""
    rules = typing.cast(Schema, schema or schema_file)
    try:
        # A schema without `type` lets any text through, so text is taken as text only where it asks for that.
        actual = output_at(run, path, as_json=not rules.wants_text)
    except LookupError as error:
        return Score(False, str(error))
    errors = rules.errors_in(actual)
    return Score(False, "; ".join(errors[:3]), {"errors": errors}) if errors else Score(True)


@metric(needs=expected_label, confusion=lambda **_: True)
def classification(
    run: Run,
    path: str | None = None,
    expected_path: str | None = None,
    labels: Annotated[list[str] | None, pydantic.PlainValidator(distinct_labels)] = None,
) -> Score[bool]:
    """The output's label is the expected one. Gives a confusion matrix."""
    if failed_as_expected(run):
        raise no_output(run)
    expected = expected_label(run.case, expected_path, labels, path)
    try:
        answer = output_at(run, path)
    except Absent as error:
        return Score(None, str(error), expected=expected)
    except LookupError as error:
        return Score(False, str(error), expected=expected)
    actual = "" if answer is None else label_of(answer)
    reason = None if actual == expected else f"expected {brief(expected)}, got {brief(answer)}"
    return Score(actual == expected, reason, expected=expected, actual=kept(actual) or None)
