"""Calls one metric on one run, and turns what comes of it into a Measurement."""

import asyncio
import copy
import dataclasses
import decimal
import enum
import math
import numbers
import traceback
from pathlib import Path
from typing import Any, Self

from pytest_agenteval import threads
from pytest_agenteval.errors import Refused, RunError, Where
from pytest_agenteval.metrics.entries import Entry
from pytest_agenteval.metrics.params import kind_of_type
from pytest_agenteval.metrics.reading import brief, failed_as_expected, no_output
from pytest_agenteval.metrics.registry import Absent, Score, Unmeasurable
from pytest_agenteval.metrics.thresholds import TRUE
from pytest_agenteval.records import Case, Fault, Measurement, Run, Value, plain
from pytest_agenteval.suite.matching import TooSlow


def measure_inline(entry: Entry, run: Run) -> Measurement:
    try:
        return _measurement(entry, entry.metric.function(run, **entry.params))
    except Exception as error:
        return _without_value(entry, run, error)


async def measure(entry: Entry, run: Run, timeout_s: float) -> Measurement:
    """For a metric that cannot run inline. Raises only Refused."""
    try:
        if entry.place == "judged":
            result = await entry.metric.function(run, **entry.params)
        elif entry.metric.built_in:
            result = await _call_apart(entry, run, entry.params, timeout_s)
        else:
            result = await _call_users(entry, run, timeout_s)
        return _measurement(entry, result)
    except Refused:
        raise
    except Exception as error:
        return _without_value(entry, run, error)


async def _call_apart(entry: Entry, run: Run, params: dict[str, Any], timeout_s: float) -> Any:
    try:
        async with asyncio.timeout(timeout_s) as limit:
            return await threads.call_user(entry.metric.function, run, **params)
    except TimeoutError:
        if not limit.expired():
            raise
    # An async metric that never yields would hold up all later ones.
    await threads.users.give_up_if_blocked(patience_s=1)
    raise RunError("metric", f"it gave no value within timeout_s ({timeout_s:g} s)")


class _RunCopy(Run):
    """What a user's metric gets: each field is copied when it is first read."""

    _original: Run
    _read: set[str]

    @classmethod
    def of(cls, run: Run) -> Self:
        made = cls.__new__(cls)  # with its slots empty, so that `__getattr__` is asked
        made._original, made._read = run, set()
        return made

    def __getattr__(self, name: str) -> Any:
        if name not in Run.__slots__:
            raise AttributeError(f"a Run has no attribute {name!r}")
        value = getattr(self._original, name)
        if name == "case":
            value = Case(**{each.name: getattr(value, each.name) for each in dataclasses.fields(Case)})
        self._read.add(name)
        setattr(self, name, value := copy.deepcopy(value))
        return value


async def _call_users(entry: Entry, run: Run, timeout_s: float) -> Any:
    own = _RunCopy.of(run)
    try:
        result = await _call_apart(entry, own, copy.deepcopy(entry.params), timeout_s)
    except (Refused, RunError):
        raise
    except Exception:
        # It tripped over an output that the agent never gave, which is the agent's doing.
        if run.failure and "output" in own._read:
            raise no_output(run) from None
        raise
    if failed_as_expected(run) and own._read - {"case"} == {"output"}:
        raise no_output(run)
    if not isinstance(result, Score):
        result = Score(result)
    reason = result.reason
    if reason is None and result.value is None:
        reason = "it returned None"
    extras = map(plain, (result.details, result.expected, result.actual))
    return Score(_value(entry, result.value), reason if reason is None else str(reason), *extras)


def _value(entry: Entry, value: Any) -> Value | None:
    if isinstance(value, enum.Enum):
        value = value.value
    if hasattr(value, "item") and getattr(value, "size", None) == 1:  # numpy's scalars
        value = value.item()
    if isinstance(value, decimal.Decimal | numbers.Real) and not isinstance(value, int):
        value = float(value)
    if value is None:
        return None
    kind = kind_of_type(type(value))
    if kind is None or (isinstance(value, float) and not math.isfinite(value)):
        raise RunError("metric", f"it returned {brief(plain(value))}; return a number, a boolean or a label")
    if (entry.kind, kind) == ("number", "boolean"):
        return int(value)
    if entry.kind not in (None, kind):
        raise RunError("metric", f"it returned {brief(value)}, and its annotation promises a {entry.kind}")
    if entry.bar and (misfit := entry.bar.misfit(kind)):
        raise RunError("metric", misfit)
    checked: Value = value
    return checked


def _measurement(entry: Entry, result: Any) -> Measurement:
    value = result.value if isinstance(result, Score) else result
    bar = entry.bar or (TRUE if entry.listed and isinstance(value, bool) else None)
    made = Measurement(value, None, entry.spec.required)
    if bar:
        made.passed, made.threshold = value is not None and bar.met_by(value), bar.text
    if value is not result:
        made.reason, made.details = result.reason, result.details
        made.expected, made.actual = result.expected, result.actual
    return made


def _without_value(entry: Entry, run: Run, error: Exception) -> Measurement:
    made = _measurement(entry, Score(None, str(error)))
    if isinstance(error, Absent) and failed_as_expected(run):
        made.passed = None
    if isinstance(error, Unmeasurable):
        return made
    source = "judge" if isinstance(error, RunError) and entry.place == "judged" else "metric"
    made.reason = error.message if isinstance(error, RunError) else _describe(error)
    made.passed = None  # the run is an error, and no miss is put down to the agent
    run.errors.append(Fault(source, f"{entry.name}: {made.reason}"))
    return made


def _describe(error: Exception) -> str:
    if isinstance(error, TooSlow):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    # The first frame below our threads is the metric's own, which is where its author will look.
    ours = max((n for n, frame in enumerate(frames) if frame.filename == threads.__file__), default=0)
    own = frames[min(ours + 1, len(frames) - 1)]
    return f"{type(error).__name__}: {str(error)[:1000]} (at {Where(Path(own.filename), own.lineno)})"
