"""Reads JSON and JSON Lines, record by record, with the line that each starts on."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, Where
from pytest_agenteval.suite.limits import MAX_NESTING, MAX_PROBLEMS_PER_FILE
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.text import lines_of

_SPACE = re.compile(r"[ \t\r\n]*")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*([,\]]?)[ \t\r\n]*")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" is repeated; join the two, or remove one')
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def value_at(text: str, start: int) -> tuple[Any, int]:
    """The JSON value that starts there, and where it ends. Raises ValueError."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets <= MAX_NESTING or not _too_deep(value):
            return value, end
    except RecursionError:
        pass
    raise ValueError(f"nested deeper than the limit of {MAX_NESTING} levels; flatten it")


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        )
        level = [item for items in inner for item in items if type(item) in (dict, list)]
    return bool(level)


def parse_json(text: str, file: Path, line: int = 1) -> tuple[Any, Place]:
    """The one value in a text that starts on this line of the file."""
    value, place, end = _record(text, _skip_space(text, 0), Place(file, line), line)
    _check_end(text, end, file, line)
    return value, place


def json_items(text: str, file: Path) -> Iterator[tuple[Any, Place]]:
    """The items of the list that the text holds."""
    start = _skip_space(text, text.index("[") + 1)
    line, counted = 1, 0
    closed = text.startswith("]", start)
    start += closed
    while not closed:
        line, counted = line + text.count("\n", counted, start), start
        value, place, end = _record(text, start, Place(file, line), 1)
        yield value, place
        after = _AFTER_ITEM.match(text, end)
        if not after or not after[1]:
            raise _not_json(json.JSONDecodeError("Expecting ',' or ']'", text, end), file, 1)
        start, closed = after.end(), after[1] == "]"
    _check_end(text, start, file, 1)


def json_lines(text: str, file: Path, problems: Problems) -> Iterator[tuple[Any, Place]]:
    for number, line in enumerate(lines_of(text), 1):
        if line := line.lstrip("\ufeff").strip():  # files that were joined keep their marks
            try:
                yield parse_json(line, file, number)
            except Invalid as invalid:
                problems.append(f"{invalid} (a .jsonl file holds one whole record on each line)")
                if len(problems) >= MAX_PROBLEMS_PER_FILE:
                    return


def _record(text: str, start: int, place: Place, first_line: int) -> tuple[Any, Place, int]:
    try:
        value, end = value_at(text, start)
    except json.JSONDecodeError as error:
        raise _not_json(error, place.file, first_line) from None
    except ValueError as error:
        raise Invalid(f"{place}: {error}") from None
    if type(value) is dict and float in map(type, value.values()):  # it may be an id such as 1.10
        typed = json.loads(text[start:end], parse_float=str, parse_constant=str)
        floats = (key for key, item in value.items() if type(item) is float)
        place.inside = {key: Place(place.file, place.line, None, typed[key]) for key in floats}
    return value, place, end


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _check_end(text: str, end: int, file: Path, first_line: int) -> None:
    if end < len(text) and (rest := _skip_space(text, end)) < len(text):
        raise _not_json(json.JSONDecodeError("Extra data", text, rest), file, first_line)


def _not_json(error: json.JSONDecodeError, file: Path, first_line: int) -> Invalid:
    rest = error.doc[error.pos : error.pos + 200].lstrip()
    if not rest:
        fix = "it is empty or ends too early, so complete it"
    elif rest.startswith(("//", "/*", "#")):
        fix = "remove the comment"
    elif rest.startswith("```"):
        fix = "remove the Markdown fence"
    elif error.msg == "Extra data":
        fix = "put several records in one [list], or each on its own line of a .jsonl file"
    elif rest.startswith(("]", "}", ",")):
        fix = "look for a comma too many"
    else:
        fix = 'use "double quotes", true, false and null, and escape line breaks and backslashes in text'
    where = Where(file, first_line + error.lineno - 1)
    return Invalid(f"{where}: not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}; {fix}")
