"""Values that came from a table's cell, which have no type until something asks for one."""

from contextlib import suppress
from typing import Any

from pytest_agenteval.suite.jsonfile import value_at


class Cell(str):
    """A cell's text, as typed."""

    __slots__ = ()


class ListCell(list[Any]):
    """A cell that holds a JSON list. `text` is what was typed."""

    text: str


class DictCell(dict[str, Any]):
    """A cell that holds a JSON object. `text` is what was typed."""

    text: str


def read_cell(text: str) -> Cell | ListCell | DictCell:
    """A cell that is a whole JSON list or object becomes one. `[citation needed]` stays text."""
    bare = text.strip()
    if bare.startswith(("[", "{")):
        with suppress(ValueError):
            value, end = value_at(bare, 0)
            if end == len(bare):
                cell = ListCell(value) if isinstance(value, list) else DictCell(value)
                cell.text = text
                return cell
    return Cell(text)
