"""Remembers where each value stood in a user's file, and how it was typed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Where


@dataclass(slots=True)
class Place:
    """The place of one value. The tree of places runs beside the data, which so stays plain."""

    file: Path
    line: int | None = None
    inside: "dict[Any, Place] | None" = None  # by key or index
    typed: str | None = None  # of a number or boolean: `1.10` is not `1.1` where text is wanted

    @property
    def where(self) -> Where:
        return Where(self.file, self.line)

    def __str__(self) -> str:
        return str(self.where)

    def at(self, *keys: Any) -> "Place":
        """The place at `keys`, or the nearest known one around it."""
        place = self
        for key in keys:
            if not place.inside or key not in place.inside:
                return Place(place.file, place.line)
            place = place.inside[key]
        return place
