"""Turns an entry under `metrics` into something that can measure, or says what is wrong with it."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal

from pytest_agenteval.errors import Invalid, Problems, did_you_mean
from pytest_agenteval.metrics.params import Kind, kind_of_metric, read_params
from pytest_agenteval.metrics.registry import Metric
from pytest_agenteval.metrics.thresholds import TRUE, Bar, bar_of
from pytest_agenteval.records import MetricInfo
from pytest_agenteval.suite.schema import MetricSpec, Suite


@dataclass(slots=True)
class Entry:
    """A metric with its name, params and threshold."""

    name: str
    metric: Metric
    spec: MetricSpec
    params: dict[str, Any]
    kind: Kind | None
    bar: Bar | None
    listed: bool
    # inline: on the core loop. apart: away from it, under a time limit. judged: beside the other judges.
    place: Literal["inline", "apart", "judged"]

    @property
    def decides(self) -> bool:
        return self.bar is not None and self.spec.required

    @property
    def labels(self) -> list[str] | None:
        return list(labels) if self.metric.built_in and (labels := self.params.get("labels")) else None

    def info(self) -> MetricInfo:
        options = self.metric.options
        crossed = "confusion" in options and options["confusion"](**self.params)
        return MetricInfo(
            name=self.name,
            type=self.spec.type,
            description=self.spec.description or self.metric.description,
            aggregate=self.spec.aggregate,
            threshold=self.bar.text if self.bar else None,
            decides=self.decides,
            direction=(self.bar and self.bar.direction())
            or options.get("better", "higher" if options.get("share") else None),
            listed=self.listed,
            confusion=crossed,
            labels=self.labels,
        )


def make_entry(metric: Metric, spec: MetricSpec, suite: Suite, listed: bool = True) -> Entry:
    """Raises Invalid."""
    name = spec.name or metric.name
    kind, options = kind_of_metric(metric), metric.options
    problems = Problems()
    params: dict[str, Any] = {}
    with problems.gather():
        params = read_params(metric, spec, suite)
    if not problems:
        try:
            if not metric.built_in:
                _check_signature(metric, params)
            if "check" in options:
                options["check"](suite, **params)
        except ValueError as error:
            problems.append(f'{spec.at("params")}: metric "{name}": {error}')
    apart = not metric.built_in or (not problems and "slow" in options and options["slow"](**params))
    place: Any = "apart" if apart else "judged" if inspect.iscoroutinefunction(metric.function) else "inline"
    entry = Entry(
        name, metric, spec, params, kind, TRUE if kind == "boolean" and listed else None, listed, place
    )
    try:
        if spec.pass_threshold is not None:
            entry.bar = bar_of(spec.pass_threshold)
            _check_fit(entry, entry.bar)
    except ValueError as error:
        problems.append(f'{spec.at("pass_threshold")}: metric "{name}": {error}')
    if kind == "label" and spec.aggregate not in (None, "distribution"):
        problems.append(
            f'{spec.at("aggregate")}: metric "{name}": labels have no {spec.aggregate}; write distribution'
        )
    if problems:
        raise Invalid(*problems)
    return entry


def _check_signature(metric: Metric, params: dict[str, Any]) -> None:
    try:
        inspect.signature(metric.function).bind(None, **params)
    except TypeError:
        raise ValueError(f"it must take the run first; write def {metric.name}(run, …)") from None


def _check_fit(entry: Entry, bar: Bar) -> None:
    if entry.kind and (misfit := bar.misfit(entry.kind)):
        raise ValueError(misfit)
    if entry.metric.options.get("share") and not all(0 <= number <= 1 for number in bar.numbers()):
        raise ValueError(f'its value is scaled to 0–1, and the threshold is "{bar.text}"; write a share')
    if entry.kind == "label" and (labels := entry.labels):
        for label in map(str, bar.allowed or ()):
            if label not in labels:
                raise ValueError(f'"{label}" is not one of its labels{did_you_mean(label, labels)}')
