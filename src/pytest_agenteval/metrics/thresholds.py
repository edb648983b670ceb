"""Holds a value against a `pass_threshold`."""

from typing import Literal, NamedTuple

from pytest_agenteval.metrics.params import Kind, kind_of_type
from pytest_agenteval.records import Value
from pytest_agenteval.suite.schema import Threshold
from pytest_agenteval.templates import as_text

_ADVICE = {
    "boolean": "write `equals: true` or `equals: false`",
    "number": "write `min` or `max` with a number",
    "label": "write `equals` or `in` with labels, in quotes where they look like numbers",
}


class Bar(NamedTuple):
    """A threshold, ready to be held against values."""

    least: float | None
    most: float | None
    allowed: list[Value] | None
    text: str

    def met_by(self, value: Value) -> bool:
        """For a value of a kind that fits."""
        if self.allowed is not None and value not in self.allowed:
            return False
        return isinstance(value, str) or (
            (self.least is None or value >= self.least) and (self.most is None or value <= self.most)
        )

    def misfit(self, kind: Kind) -> str | None:
        """Why values of this kind cannot be held against it."""
        ranged = self.least is not None or self.most is not None
        if (ranged and kind != "number") or any(kind_of_type(type(v)) != kind for v in self.allowed or ()):
            return f'its value is a {kind}, which the threshold "{self.text}" does not fit; {_ADVICE[kind]}'
        return None

    def numbers(self) -> list[float]:
        return [
            each for each in (self.least, self.most, *(self.allowed or ())) if isinstance(each, int | float)
        ]

    def direction(self) -> Literal["higher", "lower"] | None:
        if self.allowed is not None:
            only = self.allowed[0] if len(self.allowed) == 1 else None
            return "higher" if only is True else "lower" if only == 0 else None
        return "higher" if self.most is None else "lower" if self.least is None else None


TRUE = Bar(None, None, [True], "true")


def bar_of(threshold: Threshold) -> Bar:
    """Raises ValueError for one that no value could meet."""
    least, most, equals, allowed = threshold.min, threshold.max, threshold.equals, threshold.in_
    parts = [f"{sign} {limit:.12g}" for sign, limit in (("≥", least), ("≤", most)) if limit is not None]
    if equals is not None and allowed is not None:
        raise ValueError("its threshold has both `equals` and `in`; keep one")
    if equals is not None:
        allowed = [equals]
        parts.append(as_text(equals) if isinstance(equals, bool) else f"= {equals}")
    elif allowed is not None:
        parts.append(f"in [{', '.join(map(as_text, allowed))}]")
    bar = Bar(least, most, allowed, " and ".join(parts))
    edges = [limit for limit in (least, most) if limit is not None]
    if not any(map(bar.met_by, edges if allowed is None else allowed)):
        raise ValueError(f'no value can meet its threshold "{bar.text}"; correct the threshold')
    return bar
