"""Checks one case's fields and makes its record."""

import re
from typing import Any

from pytest_agenteval.errors import Invalid, Problems
from pytest_agenteval.suite.limits import MAX_ATTACHMENT_BYTES
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.schema import CaseKeys, CaseSpec
from pytest_agenteval.suite.spec import as_typed, read_spec, shown
from pytest_agenteval.suite.text import beside, check_file

# Most cases have only these, and are spared pydantic, which would triple the time to load them.
_SIMPLE = {"id", "description", "tags", "input", "expected", "extra"}


def make_case(fields: Any, place: Place, default_id: str, problems: Problems) -> CaseSpec:
    """The result is fit for use only if no problem was added."""
    if not isinstance(fields, dict):
        raise Invalid(f"{place}: a case must be a mapping, not {shown(fields)}; write it as {{input: ...}}")
    given = fields.get("input")
    case = CaseSpec(
        id=_id(fields.get("id"), place) or default_id,
        input={} if given is None else given,
        expected=_expected(fields.get("expected")),
        where=place.where,
    )
    description, extra = fields.get("description", ""), fields.get("extra", {})
    tags = _separated(fields["tags"], "[;,]") if "tags" in fields else []
    if (
        fields.keys() <= _SIMPLE
        and isinstance(description, str)
        and type(extra) is dict
        and type(tags) is list
        and all(type(tag) is str for tag in tags)
    ):
        case.description, case.tags, case.extra = str(description), tags, extra
    else:
        _add_checked(case, fields | {"id": case.id, "tags": tags}, place, problems)
    return case


def _add_checked(case: CaseSpec, fields: dict[Any, Any], place: Place, problems: Problems) -> None:
    if "files" in fields:
        fields["files"] = _separated(fields["files"], ";")
    keys = read_spec(CaseKeys, fields, place, problems)
    case.description, case.tags, case.extra = keys.description, keys.tags, keys.extra
    case.metrics, case.integrations = keys.metrics, keys.integrations
    case.user_messages, case.simulated_user = keys.user_messages, keys.simulated_user
    case.files = [beside(case.where, name) for name in keys.files]
    for index, path in enumerate(case.files):
        with problems.gather():
            check_file(path, keys.at("files", index), MAX_ATTACHMENT_BYTES)


def _id(value: Any, place: Place) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else as_typed(value, place.at("id"))
    if not isinstance(text, str):
        raise Invalid(
            f'{place.at("id")}: "id" must be text or a number, not {shown(value)}; put it in quotes'
        )
    text = text.strip()
    if not text.isprintable() and any(
        character < " " or "\ud800" <= character <= "\udfff" for character in text
    ):
        raise Invalid(
            f"{place.at('id')}: the id {text[:80]!a} holds a line break or control character; remove it"
        )
    return text


def _expected(value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    expected: dict[str, Any] = _text_keys(dict(value) if isinstance(value, dict) else {"output": value})
    return expected


def _text_keys(value: Any) -> Any:
    """Outputs are compared as JSON, where the key 200 is "200"."""
    if type(value) is dict:
        return {str(key): _text_keys(item) for key, item in value.items()}
    return [_text_keys(item) for item in value] if type(value) is list else value


def _separated(value: Any, separator: str) -> Any:
    """Tags or files as a list, where they are given as one text."""
    if isinstance(value, str):
        return [name for part in re.split(separator, value) if (name := part.strip())]
    return value
