"""The CSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_agenteval.records import Case, Measurement, Run
from pytest_agenteval.reports.text import printable
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.lightening import Cut
from pytest_agenteval.results.store import Folder, run_file
from pytest_agenteval.results.wording import as_text

LONGEST_CELL = 32_000  # a spreadsheet's cell holds 32,767 characters

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WORDS = {True: "true", False: "false", None: None}
_ABSENT = Measurement()

Row = list[Any]


def write_tables(folder: Folder, summary: Summary, runs: list[Run]) -> None:
    _write(folder, "results.csv", _results(folder, summary, runs))
    _write(folder, "metrics.csv", _metrics(folder, runs))
    _write(folder, "comparison.csv", _comparison(summary))
    _write(folder, "cases.csv", _cases(summary))
    if any(candidate.confusion for candidate in summary.candidates):
        _write(folder, "confusion.csv", _confusion(summary))


def _write(folder: Folder, name: str, rows: Iterable[Row]) -> None:
    with folder.writing(name) as file:
        file.write("\ufeff")  # without this mark, Excel garbles accents
        csv.writer(file).writerows(rows)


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


def _results(folder: Folder, summary: Summary, runs: list[Run]) -> Iterator[Row]:
    fixed, last = ["case_id", "candidate", "repeat", "status", "output"], ["problem", "run_file"]
    names = [info.name for info in summary.metrics]
    titles = [f"metric.{name}" if name in fixed + last else name for name in names]
    yield fixed + [_cell(title + end) for title in titles for end in ("", ".passed", ".reasoning")] + last
    stored = {run.key: run for run in runs}
    for key in folder.plan.runs:
        run = stored.get(key) or Run(case=Case(key.case_id), candidate=key.candidate, repeat=key.repeat)
        if type(run.output) is Cut or any(
            Cut in (type(m.reason), type(m.value)) for m in run.metrics.values()
        ):
            run = folder.run(key) or run
        row = [_cell(key.case_id), _cell(key.candidate), key.repeat, run.status, _cell(run.output)]
        for name in names:
            each = run.metrics.get(name, _ABSENT)
            row += _cell(each.value), _WORDS[each.passed], each.reason and _cell(each.reason)
        cause = None if run.status == "passed" else next(causes(run), None)
        yield [*row, cause and _cell(explain(run, cause)), run_file(key) if key in stored else None]


def _metrics(folder: Folder, runs: list[Run]) -> Iterator[Row]:
    yield [
        "case_id",
        "candidate",
        "repeat",
        "metric",
        "value",
        "passed",
        "required",
        "threshold",
        "reasoning",
        "expected",
        "actual",
        "details",
    ]
    for run in runs:
        head = [_cell(run.case_id), _cell(run.candidate), run.repeat]
        for name, each in (_uncut(folder, run)).metrics.items():
            row = [*head, _cell(name), _cell(each.value), _WORDS[each.passed], _WORDS[each.required]]
            for part in (each.threshold, each.reason, each.expected, each.actual):
                row.append(None if part is None else _cell(part))
            row.append(None if each.details is None else _cell(_json(each.details)))
            yield row


def _json(details: Any) -> str:
    return as_text([details])[1:-1]  # text too is given as JSON, in quotes


def _uncut(folder: Folder, run: Run) -> Run:
    for each in run.metrics.values():
        if Cut in (
            type(each.value),
            type(each.reason),
            type(each.details),
            type(each.expected),
            type(each.actual),
        ):
            return folder.run(run.key) or run
    return run


def _comparison(summary: Summary) -> Iterator[Row]:
    counts = ["model", "variant", "passed", "failed", "errors", "not_run", "pass_rate"]
    rates = ["first_attempt_pass_rate", "flaky_rate", "spent_usd"]
    fixed = ["candidate", *counts, "pass_rate_low", "pass_rate_high", *rates]
    titles = [f"metric.{info.name}" if info.name in fixed else info.name for info in summary.metrics]
    yield fixed + [_cell(title + end) for title in titles for end in ("", ".aggregate", ".scored")]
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
