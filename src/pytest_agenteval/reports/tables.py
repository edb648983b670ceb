"""The CSV files."""

import csv
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pytest_agenteval.records import Case, Measurement, Run
from pytest_agenteval.reports.text import printable
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.lightening import was_cut
from pytest_agenteval.results.store import Folder, run_file
from pytest_agenteval.templates import as_text

LONGEST_CELL = 32_000  # a spreadsheet's cell holds 32,767 characters

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WORDS = {True: "true", False: "false", None: None}
_RUN_COLUMNS = ("case_id", "candidate", "repeat", "status", "output")
_LAST_COLUMNS = ("problem", "run_file")
_MEASURED = ("value", "passed", "reasoning", "threshold", "required", "expected", "actual", "details")
_METRIC_COLUMNS = ("case_id", "candidate", "repeat", "metric", *_MEASURED)
_UNMEASURED = (None,) * len(_MEASURED)

Row = Sequence[Any]


def write_tables(folder: Folder, summary: Summary, runs: list[Run]) -> None:
    with _table(folder, "results.csv") as by_run, _table(folder, "metrics.csv") as by_metric:
        names = [info.name for info in summary.metrics]
        by_run([_columns(_RUN_COLUMNS, names, ("", ".passed", ".reasoning"), _LAST_COLUMNS)])
        by_metric([_METRIC_COLUMNS])
        stored = {run.key: run for run in runs}
        for key in folder.plan.runs:
            run = stored.get(key) or Run(case=Case(key.case_id), candidate=key.candidate, repeat=key.repeat)
            if was_cut(run):
                run = folder.run(key) or run
            head = (_cell(key.case_id), _cell(key.candidate), key.repeat)
            cells = {name: _measured(each) for name, each in run.metrics.items()}
            by_metric([(*head, _name(name), *own) for name, own in cells.items()])
            row = [*head, run.status, _cell(run.output)]
            for name in names:
                row += cells.get(name, _UNMEASURED)[:3]
            cause = None if run.status == "passed" else next(causes(run), None)
            by_run([[*row, cause and _cell(explain(run, cause)), run_file(key) if key in stored else None]])
    with _table(folder, "comparison.csv") as write:
        write(_comparison(summary))
    with _table(folder, "cases.csv") as write:
        write(_cases(summary))
    if any(candidate.confusion for candidate in summary.candidates):
        with _table(folder, "confusion.csv") as write:
            write(_confusion(summary))


@contextmanager
def _table(folder: Folder, name: str) -> Iterator[Callable[[Iterable[Row]], None]]:
    with folder.writing(name) as file:
        file.write("\ufeff")  # without this mark, Excel garbles accents
        yield csv.writer(file).writerows


def _cell(value: Any) -> Any:
    """Every value that is not our own passes through here."""
    if value is None or type(value) in (int, float):
        return value
    if isinstance(value, bool):
        return _WORDS[value]
    text = printable(as_text(value)[: LONGEST_CELL + 1])
    if len(text) > LONGEST_CELL:
        text = text[:LONGEST_CELL] + "… (cut: the run's file has it all)"
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


_name = functools.cache(_cell)  # metrics' names come again in every run


def _columns(first: Row, metrics: list[str], endings: tuple[str, ...], last: Row = ()) -> Row:
    titles = [f"metric.{name}" if name in (*first, *last) else name for name in metrics]
    return [*first, *(_cell(title + ending) for title in titles for ending in endings), *last]


def _measured(each: Measurement) -> Row:
    cells = _cell(each.value), _WORDS[each.passed], each.reason and _cell(each.reason)
    if each.threshold is each.expected is each.actual is each.details is None:
        return cells + _UNMEASURED[3:]
    details = None if each.details is None else json.dumps(each.details, ensure_ascii=False, default=str)
    required = each.required if each.threshold else None
    return cells + tuple(map(_cell, (each.threshold, required, each.expected, each.actual, details)))


def _comparison(summary: Summary) -> Iterator[Row]:
    counts = ["model", "variant", "passed", "failed", "errors", "not_run", "pass_rate"]
    rates = ["first_attempt_pass_rate", "flaky_rate", "spent_usd"]
    fixed = ["candidate", *counts, "pass_rate_low", "pass_rate_high", *rates]
    yield _columns(fixed, [info.name for info in summary.metrics], ("", ".aggregate", ".scored"))
    for candidate in summary.candidates:
        row = [candidate.name, *(getattr(candidate, name) for name in counts)]
        row += [
            *(candidate.pass_rate_interval or (None, None)),
            *(getattr(candidate, name) for name in rates),
        ]
        for info in summary.metrics:
            each = candidate.metrics[info.name]
            row += each.value, each.aggregate, each.scored
        yield [_cell(value) for value in row]


def _cases(summary: Summary) -> Iterator[Row]:
    yield ["case_id", "candidate", "status", "passed", "failed", "errors", "not_run"]
    for candidate in summary.candidates:
        name = _cell(candidate.name)
        for case_id, case in candidate.cases.items():
            yield [_cell(case_id), name, case.status, case.passed, case.failed, case.errors, case.not_run]


def _confusion(summary: Summary) -> Iterator[Row]:
    yield ["candidate", "metric", "expected", "actual", "count"]
    for candidate in summary.candidates:
        for name, confusion in candidate.confusion.items():
            head, columns = [_cell(candidate.name), _cell(name)], list(map(_cell, confusion.columns))
            for label, counts in zip(map(_cell, confusion.labels), confusion.matrix, strict=True):
                yield from ([*head, label, column, n] for column, n in zip(columns, counts, strict=True))
