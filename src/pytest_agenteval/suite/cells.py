"""Values that came from a table's cell, which have no type until something asks for one."""

from typing import Any


class Cell(str):
    """A cell's text, as typed."""

    __slots__ = ()


class ListCell(list[Any]):
    """A cell that holds a JSON list. `text` is what was typed."""

    text: str


class DictCell(dict[str, Any]):
    """A cell that holds a JSON object. `text` is what was typed."""

    text: str
