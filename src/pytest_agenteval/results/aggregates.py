"""Sums up one metric over each candidate's runs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pytest_agenteval.records import Measurement, MetricInfo, Run
from pytest_agenteval.results.confusion import MOST_LABELS, Answers, cross
from pytest_agenteval.results.figures import OTHER, Aggregate, Confusion
from pytest_agenteval.results.stats import percentile
from pytest_agenteval.templates import as_text

MOST_IN_DISTRIBUTION = 100

_NUMERIC: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": lambda values: math.fsum(values) / len(values),
    "sum": math.fsum,
    "min": min,
    "max": max,
    "p50": lambda values: percentile(values, 0.5),
    "p95": lambda values: percentile(values, 0.95),
}


def measurements(name: str, runs: Iterable[Run]) -> list[Measurement]:
    return [each for run in runs if (each := run.metrics.get(name)) is not None]


def seen_through(runs: Iterable[Run]) -> Iterator[Run]:
    """Without those that an error cut short, whose low cost would make an outage look like a saving."""
    for run in runs:
        if run.status != "error" or (
            (end := run.metrics.get("execution_succeeded")) and end.value is not None
        ):
            yield run


def aggregates(info: MetricInfo, runs: dict[str, list[Run]]) -> dict[str, Aggregate]:
    """By candidate, and all of one kind, so that they can stand side by side."""
    measured = {
        candidate: measurements(info.name, own if info.aggregate == "sum" else seen_through(own))
        for candidate, own in runs.items()
    }
    types = {type(each.value) for own in measured.values() for each in own} - {type(None)}
    if any(issubclass(each, str) for each in types):
        kind = "rate" if info.aggregate == "rate" and info.threshold else "distribution"
    else:
        kind = info.aggregate or ("rate" if types == {bool} else "mean")
    return {candidate: _aggregate(kind, own) for candidate, own in measured.items()}


def _aggregate(kind: str, measured: list[Measurement]) -> Aggregate:
    scored = [each for each in measured if each.value is not None]
    missed = sum(each.passed is False for each in measured)
    return Aggregate(kind, _value(kind, scored) if scored else None, len(scored), missed)


def _value(kind: str, scored: list[Measurement]) -> float | dict[str, int] | None:
    if kind == "rate":
        return sum(map(_counts_as_true, scored)) / len(scored)
    values: list[Any] = [each.value for each in scored]
    if kind == "distribution":
        common = dict(Counter(map(as_text, values)).most_common(MOST_IN_DISTRIBUTION))
        if rest := len(values) - sum(common.values()):
            common[OTHER] = common.get(OTHER, 0) + rest
        return common
    try:
        value = float(f"{_NUMERIC[kind](values):.15g}")  # without the noise of binary fractions
    except OverflowError:
        return None
    return value if math.isfinite(value) else None


def _counts_as_true(each: Measurement) -> bool:
    """The rate of a number or a label is how often it met its threshold, or else was not zero."""
    return bool(each.value) if isinstance(each.value, bool) or each.passed is None else each.passed


def confusions(info: MetricInfo, runs: dict[str, list[Run]]) -> dict[str, Confusion] | None:
    """By candidate, all with the same labels; None if there are too many. An error is nobody's answer."""
    answers: dict[str, Answers] = {
        candidate: Counter(
            (as_text(each.expected), None if each.actual is None else as_text(each.actual))
            for each in measurements(info.name, (run for run in own if run.status != "error"))
            if each.expected is not None
        )
        for candidate, own in runs.items()
    }
    seen = {expected for own in answers.values() for expected, _ in own}
    if info.type == "failure_code":  # the codes that nobody expected are the ones worth seeing
        seen |= {actual for own in answers.values() for _, actual in own if actual is not None}
    labels = list(dict.fromkeys([*(info.labels or []), *sorted(seen)]))
    if len(labels) > MOST_LABELS:
        return None
    return {candidate: cross(own, labels) for candidate, own in answers.items() if own}
