"""Writes report.html: the page in html_page/, with an evaluation's figures and runs inside it."""

import base64
import hashlib
import html
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from pytest_agenteval.records import Key, Run
from pytest_agenteval.reports import sections
from pytest_agenteval.reports.text import aggregate_text, printable, spending
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.figures import HistoryEntry, Summary
from pytest_agenteval.results.history import read_history
from pytest_agenteval.results.store import Folder, run_file, to_json
from pytest_agenteval.results.wording import brief, count

MOST_EMBEDDED_BYTES = 20_000_000  # of runs/*.json
MOST_IN_TREND = 30  # evaluations
GIST = 160  # characters of each run's input and output, which the grid shows

_PAGE = Path(__file__).with_name("html_page")
_STYLES = "page.css charts.css runs.css"
# Joined into one script, so each may use what those before it declare.
_SCRIPTS = (
    "dom.js data.js diff.js trace.js grid.js viewer.js "
    "charts.js overview.js baseline.js confusion.js problems.js main.js"
)


def write_html(folder: Folder, summary: Summary, runs: list[Run]) -> None:
    by_key = {run.key: run for run in runs}
    files = {key: run_file(key) for key in by_key}
    embedded = _choose_embedded(folder, by_key, files)
    data = _figures(folder, summary) | _grid(folder.plan.runs, summary, by_key, files)
    if len(embedded) < len(runs):
        data["left_out"] = (
            f"This page has room for {MOST_EMBEDDED_BYTES // 10**6} MB of traces, and holds those of "
            f"{count(len(embedded), 'run')} that did not pass. The others link to their files in runs/, "
            "and search reads only the start of their texts."
        )
    with folder.writing("report.html") as file:
        file.write(_page(summary))
        file.flush()
        file.buffer.write(_json_element("data", to_json(data).encode("utf-8", "backslashreplace")))
        # One at a time and unparsed: neither we nor the browser pay for a trace that nobody opens.
        for number, key in enumerate(folder.plan.runs):
            if key in embedded and (stored := folder.read(key)):
                file.buffer.write(_json_element(f"stored-{number}", stored))


def _json_element(name: str, content: bytes) -> bytes:
    # JSON has "<" only inside strings. Without it, no text can end the element.
    safe = content.replace(b"<", rb"\u003c")
    return b'<script type="application/json" id="%b">%b</script>\n' % (name.encode(), safe)


def _page(summary: Summary) -> str:
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    return Template(_joined("page.html")).substitute(
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        suite=html.escape(printable(summary.suite)),
        verdict=sections.verdict_word(summary),
        reason=html.escape(printable(summary.reason)),
    )


def _joined(names: str) -> str:
    return "\n".join((_PAGE / name).read_text(encoding="utf-8") for name in names.split())


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _choose_embedded(folder: Folder, runs: dict[Key, Run], files: dict[Key, str]) -> set[Key]:
    """All runs if they fit; otherwise as many as fit of those that failed or were errors."""

    def size(key: Key) -> int:
        try:
            return os.stat(f"{folder.path}/{files[key]}").st_size
        except FileNotFoundError:  # the disk was full
            return 0

    room = MOST_EMBEDDED_BYTES
    if all((room := room - size(key)) >= 0 for key in runs):
        return set(runs)
    room, chosen = MOST_EMBEDDED_BYTES, set()
    for key, run in runs.items():
        if run.status in ("failed", "error") and (needed := size(key)) <= room:
            room -= needed
            chosen.add(key)
    return chosen


def _figures(folder: Folder, summary: Summary) -> dict[str, Any]:
    """The summary, and the parts of it that other reports' code puts into words."""
    diffs = summary.baseline.candidates if summary.baseline else []
    return {
        # The grid has every run, so the tallies by case would only add weight.
        "summary": replace(summary, candidates=[replace(each, cases={}) for each in summary.candidates]),
        "flaky": [
            [case_id for case_id, tally in each.cases.items() if tally.status == "flaky"]
            for each in summary.candidates
        ],
        "shown_metrics": sections.shown_metrics(summary) if summary.candidates else [],
        "metric_texts": [
            {name: aggregate_text(name, it.value, it.aggregate) for name, it in each.metrics.items()}
            for each in summary.candidates
        ],
        "changes": [sections.changes_table(diff)[1:] for diff in diffs],
        "spent": spending(summary).removeprefix("Spent "),
        "history": _recent_history(folder, summary),
    }


def _recent_history(folder: Folder, summary: Summary) -> list[HistoryEntry]:
    entries = [each for each in read_history(folder.path.parent, summary.suite) if str(each.id) <= summary.id]
    recent = list(dict.fromkeys(each.id for each in entries))[-MOST_IN_TREND:]
    return [each for each in entries if each.id in recent]


def _grid(
    planned: Iterable[Key], summary: Summary, runs: dict[Key, Run], files: dict[Key, str]
) -> dict[str, Any]:
    """A short row for each case and each planned run, in the order of fields that data.js reads."""
    columns = {each.name: number for number, each in enumerate(summary.candidates)}
    places: dict[str, int] = {}
    rows = []
    for key in planned:
        place = places.setdefault(key.case_id, len(places))
        run = runs.get(key)
        outcome = (*_outcome(run), files[key]) if run else ("not_run", "", [], None)
        rows.append((place, columns[key.candidate], key.repeat, *outcome))
    known = {run.case_id: run.case for run in runs.values()}
    cases = [
        (case_id, brief(case.description, GIST), case.tags, _gist(None if case.input == {} else case.input))
        if (case := known.get(case_id))
        else (case_id, "", [], "")
        for case_id in places
    ]
    return {"cases": cases, "runs": rows}


def _outcome(run: Run) -> tuple[str, str, list[tuple[str | None, str]]]:
    reasons = [(cause.metric, explain(run, cause, 2 * GIST)) for cause in causes(run)]
    return run.status, _gist(run.output), reasons


def _gist(value: Any) -> str:
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()  # {"question": …} reads better without its one name
    return "" if value is None else brief(value, GIST)
