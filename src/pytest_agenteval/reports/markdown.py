"""report.md. Its size is bounded, however many runs fail: the CSV files hold the rest."""

import heapq
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_agenteval.errors import short_path
from pytest_agenteval.records import Key, Run
from pytest_agenteval.reports import sections
from pytest_agenteval.reports.sections import Table
from pytest_agenteval.reports.text import inline
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.figures import Confusion, Diff, Group, Summary
from pytest_agenteval.results.store import Folder, run_file, transcript_file
from pytest_agenteval.results.wording import brief, count, money

MOST_EXAMPLES = 100  # over all groups; past it a group shows one run
MOST_FLAKY = 30
MOST_LABELS = 15
MOST_ROWS = 100
LAST_MESSAGES = 4

_FRAME = re.compile(r'^ +File "(.{1,300})", line (\d+), in (.{1,100})$', re.MULTILINE)

_LEGEND = {
    "pass rate": "passed / (passed + failed + errors). An error is not the agent's doing, but is no pass.",
    "95% interval": "where the pass rate on other cases like these probably lies. More cases narrow it.",
    "passed with no retry": "the share of runs that passed on their first attempt.",
    "flaky cases": "the share of repeated cases that both passed and failed.",
    "pass^": "the chance that all of that many repeats of a case pass.",
    "pass@": "the chance that at least one of them does.",
}


def report(folder: Folder, summary: Summary, runs: list[Run]) -> str:
    blocks = [
        *_verdict(summary),
        *_candidates(summary),
        *_confusions(summary),
        *(_baseline(summary.baseline) if summary.baseline else ()),
        *_problems(folder, summary, {run.key: run for run in runs}),
        *_flaky(summary),
        *_details(summary, runs),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {inline(text)}" for text in texts)


def _table(rows: Table) -> str:
    return _grid([[inline(cell) for cell in row] for row in rows])


def _grid(rows: Table) -> str:
    """Of cells that are Markdown already. Not padded: one long cell would widen every row."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _verdict(summary: Summary) -> Iterator[str]:
    yield f"# {inline(summary.suite)}: {sections.verdict_word(summary)}"
    yield f"**{inline(summary.reason)}**"
    yield inline(sections.overview(summary) + (f" Note: {summary.note}" if summary.note else ""))
    yield inline(summary.description)
    if summary.failures and summary.failures[0].required:
        yield inline(f"The commonest failure, in {sections.group_heading(summary.failures[0], summary)}.")
    yield _bullets(summary.warnings)


def _candidates(summary: Summary) -> Iterator[str]:
    if not summary.candidates:
        return
    table = sections.candidates_table(summary, summary.candidates)
    yield "## Candidates"
    yield _table(table)
    if summary.ranking:
        yield inline(summary.ranking.text)
    yield from map(inline, sections.metric_notes(summary))
    yield "### Legend"
    legend = [
        f"{row[0]}: {text}" for row in table for term, text in _LEGEND.items() if row[0].startswith(term)
    ]
    legend.append("to pass: what each run must meet. A metric's missed runs are those that did not.")
    legend += [
        f"{info.name}: {brief(info.description)}"
        for info in summary.metrics
        if info.listed and info.description
    ]
    yield _bullets(legend)


def _confusions(summary: Summary) -> Iterator[str]:
    if any(candidate.confusion for candidate in summary.candidates):
        yield "## Confusion matrices"
    for candidate in summary.candidates:
        for name, confusion in candidate.confusion.items():
            yield f"### {inline(f'{name}, {candidate.name}')}"
            yield from _confusion(confusion)


def _confusion(confusion: Confusion) -> Iterator[str]:
    scores = sections.confusion_scores(confusion)
    yield f"{scores[0].upper()}{scores[1:]}."
    if confusion.most_confused:
        yield "Most confused:"
        yield _table(sections.mixups_table(confusion, MOST_LABELS))
    if len(confusion.labels) <= sections.LARGEST_MATRIX:
        yield _table(sections.matrix_table(confusion))
    else:
        yield "The weakest labels (the whole matrix is in confusion.csv and summary.json):"
    yield _table(sections.labels_table(confusion, MOST_LABELS))


def _baseline(diff: Diff) -> Iterator[str]:
    yield f"## Against the baseline {inline(diff.id)}"
    yield inline(f"Its note: {diff.note}" if diff.note else "")
    yield _bullets(diff.warnings)
    for each in diff.candidates:
        yield f"### {inline(sections.diff_heading(each))}"
        yield inline(each.text)
        yield _bullets(sections.diff_cases(each, 50))
        if each.metrics:
            yield _table(sections.changes_table(each))


def _problems(folder: Folder, summary: Summary, runs: dict[Key, Run]) -> Iterator[str]:
    shown: set[Key] = set()
    yield "## Failures" * bool(summary.failures)
    for group in summary.failures:
        yield f"### {inline(sections.group_heading(group, summary))}"
        keys = group.runs if len(shown) < MOST_EXAMPLES else group.runs[:1]
        yield "\n".join(
            line for key in keys for line in _failure(folder, runs[key], group, again=key in shown)
        )
        shown.update(keys)
        if group.count > len(keys):
            yield f"And {group.count - len(keys):,} more: results.csv has a row for every run."
    for title, groups in (("Errors", summary.errors), ("Not run", summary.unmade)):
        yield f"## {title}" * bool(groups)
        yield "\n".join(
            f"- {inline(sections.group_heading(group, summary))}\n  - For example: "
            + ", ".join(map(_link, group.runs[:3]))
            for group in groups
        )


def _link(key: Key) -> str:
    repeat = f", repeat {key.repeat}" * (key.repeat > 1)
    return f"[{inline(f'{brief(key.case_id, 80)} ({key.candidate}{repeat})')}]({run_file(key)})"


def _failure(folder: Folder, run: Run, group: Group, again: bool) -> Iterator[str]:
    """`again`: this run's input and output stand under an earlier heading."""
    found = list(causes(run))
    cause = next((cause for cause in found if cause.metric == group.metric), found[0])
    yield f"- {_link(run.key)}: {inline(explain(run, cause, 600))}"
    if again:
        return
    if run.case.description:
        yield f"  - Case: {inline(brief(run.case.description))}"
    if run.input not in (None, {}):
        yield f"  - Input: {inline(brief(run.input))}"
    if run.failure or run.trace.conversation:
        run = folder.run(run.key) or run
    if run.failure and (frames := _FRAME.findall(run.failure.traceback)):
        file, line, function = frames[-1]
        yield f"  - Raised at: {inline(f'{short_path(Path(file))}:{line}, in {function}')}"
    if run.trace.conversation:
        yield from _conversation(folder, run)
    elif run.output is not None:
        yield f"  - Output: {inline(brief(run.output, 600))}"


def _conversation(folder: Folder, run: Run) -> Iterator[str]:
    from pytest_agenteval.reports.transcripts import ending, spoken

    assert run.trace.conversation
    link = f" [Transcript]({transcript_file(run.key)})" * ("transcripts" in folder.plan.reports)
    yield f"  - {ending(run.trace.conversation)}{link}"
    for speaker, text in spoken(run.trace.messages)[-LAST_MESSAGES:]:
        yield f"    - **{speaker}:** {inline(brief(text))}"


def _flaky(summary: Summary) -> Iterator[str]:
    rows = [
        [brief(case_id, 80), candidate.name, f"{case.passed:,} of {case.made:,}"]
        for candidate in summary.candidates
        for case_id, case in candidate.cases.items()
        if case.status == "flaky"
    ]
    if rows:
        yield "## Flaky cases"
        yield _table([["case", "candidate", "passed"], *rows[:MOST_FLAKY]])
    if len(rows) > MOST_FLAKY:
        yield f"And {len(rows) - MOST_FLAKY:,} more, in cases.csv."


def _details(summary: Summary, runs: list[Run]) -> Iterator[str]:
    yield "## Run details"
    yield inline(
        f"Evaluation {summary.id} of {summary.path or summary.suite}, exit code {summary.exit_code}."
    )
    if len(runs) > MOST_ROWS:
        yield f"{MOST_ROWS} of {count(len(runs), 'run')}, failures first. results.csv has them all."
    order = ("failed", "error", "passed", "not_run")
    rows = [["run", "status", "missed", "seconds", "agent's cost"]]
    for run in heapq.nsmallest(MOST_ROWS, runs, key=lambda run: order.index(run.status)):
        missed = ", ".join(cause.metric for cause in causes(run) if cause.metric)
        seconds = "–" if run.duration_s is None else f"{run.duration_s:.2f}"
        cost = each.value if (each := run.metrics.get("cost_usd")) else None
        usd = money(cost if isinstance(cost, int | float) else None)
        rows.append([_link(run.key), run.status, inline(missed), seconds, inline(usd)])
    if runs:
        yield _grid(rows)
