"""Reads any data file that a suite names, by its ending."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, Where, short_path
from pytest_agenteval.suite.cells import read_cell
from pytest_agenteval.suite.jsonfile import json_items, json_lines, parse_json
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.tables import read_table
from pytest_agenteval.suite.text import check_file, decode
from pytest_agenteval.suite.yamlfile import parse_yaml

TABLES = (".csv", ".tsv", ".xlsx")
LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
ENDINGS = (*TABLES, *YAML, ".json", *LINES)


def read_text(path: Path, where: Where) -> str:
    """A UTF-8 file's text, the same whichever system saved it. `where` is the place that names the file."""
    if not (text := decode(path, where)).strip():
        raise Invalid(f"{where}: {short_path(path)} is empty; fill it in")
    return text.replace("\r\n", "\n")


def read_data(path: Path, where: Where) -> Any:
    """All that a file holds. A table gives a mapping for each row, with no key for an empty cell."""
    if path.suffix.lower() == ".json":
        return parse_json(decode(path, where), path)[0]
    problems = Problems()
    data = None
    with problems.gather():
        if path.suffix.lower() in YAML:
            data, _ = parse_yaml(read_text(path, where), path, problems)
        else:
            data = [item for item, _ in read_items(path, where, problems)]
    problems.raise_any()
    return data


def read_records(path: Path, where: Where) -> Iterator[tuple[Where, dict[str, Any]]]:
    """Each row, line or item with its place. Raises Invalid at the end, for all that could not be read."""
    problems = Problems()
    with problems.gather():
        for item, place in read_items(path, where, problems):
            if not isinstance(item, dict):
                raise Invalid(f'{place}: this record is not a mapping; write it as {{"key": "value"}}')
            yield place.where, item
    problems.raise_any()


def read_items(
    path: Path, where: Where, problems: Problems, encoding: str = "utf-8"
) -> Iterator[tuple[Any, Place]]:
    """The rows, lines or list items of a file. A file that holds anything else is its own one item."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        check_file(path, where)
        raise Invalid(
            f"{where}: cannot read {short_path(path)}; save it as CSV, TSV, XLSX, YAML, JSON or JSONL, "
            "with that ending"
        )
    if ending in TABLES:
        table = read_table(path, where, problems, encoding=encoding)
        for line, cells in table.rows:
            named = zip(table.header, cells, strict=False)
            yield {name: read_cell(cell) for name, cell in named if cell}, Place(path, line)
        return
    text = decode(path, where, encoding)
    if ending in LINES and not re.match(r"\s*\[\s*\{", text):  # or else it is a list under this ending
        yield from json_lines(text, path, problems)
    elif ending in YAML:
        yield from items_of(*parse_yaml(text, path, problems))
    elif text.lstrip().startswith("["):
        yield from json_items(text, path)
    else:
        yield parse_json(text, path)


def items_of(value: Any, place: Place) -> Iterator[tuple[Any, Place]]:
    if isinstance(value, list):
        yield from ((item, place.at(index)) for index, item in enumerate(value))
    elif value is not None:
        yield value, place
