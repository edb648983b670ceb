"""What the terminal shows: an evaluation's summary, a diff, the history and a calibration."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from tabulate import tabulate

from pytest_agenteval.errors import short_path
from pytest_agenteval.reports import sections
from pytest_agenteval.reports.sections import Table
from pytest_agenteval.reports.text import one_line
from pytest_agenteval.results.calibration import Calibration
from pytest_agenteval.results.figures import Confusion, Diff, Group, Summary
from pytest_agenteval.results.history import read_history
from pytest_agenteval.results.wording import brief, count, money, percent, some

Line = tuple[str, str]  # its text, and "", "red", "green", "yellow" or "bold"

GAP: Line = ("", "")
MOST_GROUPS = 5
MOST_MIXUPS = 5
MOST_HISTORY = 50
NARROWEST_COLUMN = 16
LONGEST_UNFOLDED = 20

_PART = re.compile(r" (?=\()|(?<=,) ")


def summary_lines(summary: Summary, folder_path: Path, width: int) -> list[Line]:
    note = f' "{brief(summary.note)}"' if summary.note else ""
    lines = [*_say(f"{summary.suite}{note}: {sections.overview(summary)}", width, "bold"), GAP]
    lines += _side_by_side(summary, width)
    for text in sections.metric_notes(summary):
        lines += _say(text, width)
    if summary.ranking:
        lines += _say(summary.ranking.text, width, "bold")
    for candidate in summary.candidates:
        for name, confusion in candidate.confusion.items():
            lines += _confusion(f"{name}, {candidate.name}", confusion, width)
    lines += _groups("Failures", summary.failures, summary, width)
    lines += _groups("Errors, not the agent's doing", summary.errors, summary, width)
    lines += _groups("Not run", summary.unmade, summary, width)
    if summary.baseline:
        lines += [GAP, *diff_lines(summary.baseline, width)]
    lines.append(GAP)
    for warning in summary.warnings:
        lines += _say(f"Note: {warning}", width, "yellow")
    colour = {"pass": "green", "fail": "red", None: "yellow"}[summary.verdict]
    lines += _say(f"{sections.verdict_word(summary)}: {summary.reason}", width, colour)
    written = [folder_path / name for name in ("report.md", "report.html") if (folder_path / name).is_file()]
    report = short_path(written[0] if written else folder_path / "summary.json")
    return [*lines, (one_line(f"Report: {report}"), "")]


def _say(text: str, width: int, style: str = "", indent: str = "") -> list[Line]:
    wrapped = textwrap.wrap(
        one_line(text),
        max(width, 40),
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [(line, style) for line in wrapped]


def _table(rows: Table, indent: str = "", *, folded: bool = False) -> list[Line]:
    """`folded` puts each part of a long cell, such as what follows it in brackets, on a line of its own."""
    header, *body = ([one_line(cell) for cell in row] for row in rows)
    if folded:
        header = [cell.replace("/", "/\n") for cell in header]
        body = [
            [_PART.sub("\n", cell) if len(cell) > LONGEST_UNFOLDED else cell for cell in row] for row in body
        ]
    return [(indent + line, "") for line in tabulate(body, header, disable_numparse=True).splitlines()]


def _fits(lines: list[Line], width: int) -> bool:
    return all(len(text) <= width for text, _ in lines)


def _side_by_side(summary: Summary, width: int) -> Iterator[Line]:
    """As many candidates to a table as the width allows."""
    rest = summary.candidates
    while rest:
        for taken in range(min(len(rest), width // NARROWEST_COLUMN + 1), 0, -1):
            rows = sections.candidates_table(summary, rest[:taken])
            if _fits(lines := _table(rows), width) or _fits(lines := _table(rows, folded=True), width):
                break
        yield from (*lines, GAP)
        rest = rest[taken:]


def _confusion(title: str, confusion: Confusion, width: int) -> Iterator[Line]:
    yield GAP
    yield from _say(f"{title}: {sections.confusion_scores(confusion)}", width, "bold")
    if not confusion.most_confused:
        return
    yield from _table(sections.mixups_table(confusion, MOST_MIXUPS), "  ")
    if len(confusion.labels) <= sections.LARGEST_MATRIX:
        matrix = _table(sections.matrix_table(confusion), "  ")
        if _fits(matrix, width):
            yield from (GAP, *matrix)


def _groups(title: str, groups: list[Group], summary: Summary, width: int) -> Iterator[Line]:
    if groups:
        yield from (GAP, (title, "bold"))
    for group in groups[:MOST_GROUPS]:
        yield from _say(sections.group_heading(group, summary), width, indent="  ")
        if group.example != group.title:
            example = group.example.removeprefix(f"{group.title}: ")
            yield from _say(f"e.g. {brief(group.runs[0].case_id, 60)}: {example}", width, indent="    ")
    if len(groups) > MOST_GROUPS:
        yield (f"  and {count(len(groups) - MOST_GROUPS, 'rarer cause')}, in the report", "")


def diff_lines(diff: Diff, width: int) -> list[Line]:
    lines = _say(
        f"Against the baseline {diff.id}" + (f' "{brief(diff.note)}"' if diff.note else ""), width, "bold"
    )
    for each in diff.candidates:
        colour = {"worse": "red", "better": "green"}.get(each.verdict or "", "")
        lines += _say(f"{sections.diff_heading(each)}. {each.text}", width, colour, "  ")
        for text in sections.diff_cases(each, 10):
            lines += _say(text, width, indent="    ")
        if moved := sum(change.before != change.after for change in each.metrics.values()):
            lines += _table(sections.changes_table(each)[: 1 + moved], "    ")
        if moved < len(each.metrics):
            same = [name for name, change in each.metrics.items() if change.before == change.after]
            lines += _say(f"Unchanged: {some(same, 40)}", width, indent="    ")
    for warning in diff.warnings:
        lines += _say(f"Note: {warning}", width, "yellow", "  ")
    return lines


def history_lines(results_dir: Path, suite: str | None = None) -> list[Line]:
    entries = read_history(results_dir, suite)
    if not entries:
        return [(one_line(f"No evaluation has been recorded in {short_path(results_dir)} yet."), "")]
    rows = [["evaluation", "candidate", "pass rate", "runs", "cost", "verdict", "commit", "prompt", "note"]]
    shared = len({entry.suite for entry in entries}) > 1
    for entry in entries[-MOST_HISTORY:]:
        verdict = entry.verdict or ("none" if entry.status == "completed" else entry.status.replace("_", " "))
        rows.append(
            [
                entry.id,
                f"{entry.suite}: {entry.candidate}" if shared else entry.candidate,
                percent(entry.pass_rate),
                f"{entry.runs:,}" + (f" ({count(entry.errors, 'error')})" if entry.errors else ""),
                money(entry.cost_usd),
                verdict + ("" if entry.mode == "live" else f" ({entry.mode})"),
                (entry.git_commit or "")[:8],
                (entry.prompt_hash or "")[:8],
                brief(entry.note or "", 80),
            ]
        )
    lines = _table(rows)
    if (older := len(entries) - MOST_HISTORY) > 0:
        lines.append(
            (one_line(f"{count(older, 'older line')} in {short_path(results_dir)}/history.jsonl"), "")
        )
    return lines


def calibration_lines(calibration: Calibration, width: int, most: int) -> list[Line]:
    lines: list[Line] = []
    for each in calibration.agreements:
        confusion = each.confusion
        agreed = f"{confusion.runs - len(each.wrong):,} of {confusion.runs:,}"
        lines += _say(f"{each.metric}: {sections.confusion_scores(confusion)}", width, "bold")
        interval = sections.interval_text(each.interval)
        lines += _say(f"The judge agrees with {agreed} labels (95% interval {interval}).", width, indent="  ")
        if len(confusion.labels) <= sections.LARGEST_MATRIX:
            rows = sections.matrix_table(confusion)
            rows[0][0] = "people ↓ judge →"
        else:
            rows = sections.mixups_table(confusion, 2 * MOST_MIXUPS)
        lines += [GAP, *_table(rows, "  "), GAP]
        for wrong in each.wrong[:most]:
            case_id, candidate, repeat = wrong.run
            said = f"people said {wrong.label}, the judge {wrong.judged or 'nothing'}"
            why = f": {brief(wrong.reason, 200)}" if wrong.reason else ""
            lines += _say(f"{case_id} [{candidate}, repeat {repeat}]: {said}{why}", width, indent="  ")
        if len(each.wrong) > most:
            lines.append((f"  and {len(each.wrong) - most:,} more; --limit shows them", ""))
        lines += [GAP] * bool(each.wrong)
    for warning in calibration.warnings:
        lines += _say(f"Note: {warning}", width, "yellow")
    return lines
