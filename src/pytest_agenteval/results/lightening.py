"""Trims a run to what the summary needs, so that large traces do not pile up in memory."""

import functools
import operator
from dataclasses import dataclass, fields, replace
from typing import Any

from pytest_agenteval.records import Case, Measurement, Run, Trace
from pytest_agenteval.templates import as_text

LONGEST_KEPT = 1000  # characters of one value

_NO_TRACE = Trace()


@dataclass(slots=True, kw_only=True)
class _CutRun(Run):
    """Only its file has the whole of its output or of a measurement."""


def light(run: Run) -> Run:
    """What stays in memory until the summary: no steps or messages, and long values cut."""
    case, conversation = run.case, run.trace.conversation
    expected = {name: _short(value) for name, value in case.expected.items()}
    output = _short(run.output)
    shortened = {name: short for name, each in run.metrics.items() if (short := _shortened(each))}
    return (_CutRun if shortened or output is not run.output else Run)(
        case=Case(case.id, _short(case.input), expected, _short(case.description), case.tags),
        candidate=run.candidate,
        repeat=run.repeat,
        status=run.status,
        output=output,
        metrics={name: _shared(each) for name, each in (run.metrics | shortened).items()},
        failure=run.failure and replace(run.failure, message=_short(run.failure.message), traceback=""),
        errors=[replace(fault, message=_short(fault.message)) for fault in run.errors],
        not_run_reason=run.not_run_reason,
        duration_s=run.duration_s,
        spent_usd=run.spent_usd,
        fingerprint=run.fingerprint,
        unswapped=run.unswapped,
        unused_replies=run.unused_replies,
        trace=Trace(conversation=replace(conversation, facts=None)) if conversation else _NO_TRACE,
    )


_measurement = functools.lru_cache(maxsize=1024, typed=True)(Measurement)
_parts = operator.attrgetter(*(each.name for each in fields(Measurement)))


def _shared(each: Measurement) -> Measurement:
    """Most are the same in run after run, and one object serves for all."""
    try:
        return _measurement(*_parts(each))
    except TypeError:  # it holds a list or a mapping
        return each


def was_cut(run: Run) -> bool:
    return isinstance(run, _CutRun)


def _shortened(each: Measurement) -> Measurement | None:
    if each.reason is each.details is each.expected is each.actual is None and type(each.value) is not str:
        return None
    parts = ("value", "reason", "details", "expected", "actual")
    cut = {part: short for part in parts if (short := _short(getattr(each, part))) is not getattr(each, part)}
    return replace(each, **cut) if cut else None


def _short(value: Any) -> Any:
    if value is None or len(value if isinstance(value, str) else repr(value)) <= LONGEST_KEPT:
        return value
    return as_text(value)[: LONGEST_KEPT - 1] + "…"
