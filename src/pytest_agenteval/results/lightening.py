"""Trims a run to what the summary needs, so that large traces do not pile up in memory."""

from dataclasses import replace
from typing import Any

from pytest_agenteval.records import Case, Measurement, Run, Trace
from pytest_agenteval.results.wording import as_text

LONGEST_KEPT = 1000  # characters of one value

_NO_TRACE = Trace()


class Cut(str):
    """The start of a long value. The run's file has the rest."""

    __slots__ = ()


def light(run: Run) -> Run:
    """What stays in memory until the summary: no steps or messages, and long values cut."""
    case = run.case
    expected = {name: _short(value) for name, value in case.expected.items()}
    conversation = run.trace.conversation
    return replace(
        run,
        case=Case(case.id, _short(case.input), expected, _short(case.description), case.tags),
        output=_short(run.output),
        metrics={name: _shortened(each) for name, each in run.metrics.items()},
        failure=run.failure and replace(run.failure, message=_short(run.failure.message), traceback=""),
        errors=[replace(fault, message=_short(fault.message)) for fault in run.errors],
        trace=Trace(conversation=replace(conversation, facts=None)) if conversation else _NO_TRACE,
    )


def _shortened(each: Measurement) -> Measurement:
    if each.reason is each.details is each.expected is each.actual is None and type(each.value) is not str:
        return each
    parts = ("value", "reason", "details", "expected", "actual")
    return replace(each, **{part: _short(getattr(each, part)) for part in parts})


def _short(value: Any) -> Any:
    if len(value if isinstance(value, str) else repr(value)) <= LONGEST_KEPT:
        return value
    return Cut(as_text(value)[:LONGEST_KEPT] + "…")
