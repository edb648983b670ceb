"""The sentences and tables that the terminal and report.md share, as plain text."""

from collections.abc import Callable, Iterator

from pytest_agenteval.records import MetricInfo
from pytest_agenteval.reports.text import aggregate_text, spending
from pytest_agenteval.results.figures import (
    OTHER,
    CandidateDiff,
    CandidateSummary,
    Confusion,
    Group,
    Summary,
)
from pytest_agenteval.results.wording import brief, count, percent, some

Table = list[list[str]]  # the first row is the header

LARGEST_MATRIX = 10  # labels; a larger one is left to confusion.csv and report.html

_UNEVENTFUL = {
    "execution_succeeded": "100%",
    "failure_code": "none",
    "attempts": "1",
    "first_attempt_success": "100%",
}


def verdict_word(summary: Summary) -> str:
    return {"pass": "PASS", "fail": "FAIL", None: "NO VERDICT"}[summary.verdict]


def overview(summary: Summary) -> str:
    made = sum(candidate.made for candidate in summary.candidates)
    runs = count(summary.planned_runs, "run")
    text = runs if made == summary.planned_runs else f"{made:,} of {runs}"
    if summary.mode != "live":
        text += f" ({summary.mode})"
    if summary.duration_s is not None:
        text += f" in {summary.duration_s:,.1f} s"
    return f"{text}. {spending(summary)}."


def interval_text(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def candidates_table(summary: Summary, candidates: list[CandidateSummary]) -> Table:
    """A row for each figure, and a column for each of `candidates`."""
    rows = [["", "to pass", *(candidate.name for candidate in candidates)]]
    everyone = summary.candidates

    def add(title: str, cell: Callable[[CandidateSummary], str], rule: str = "") -> None:
        rows.append([title, rule, *map(cell, candidates)])

    least = f"≥ {summary.min_pass_rate * 100:.10g}%" if summary.min_pass_rate else ""
    add("pass rate", lambda each: f"{percent(each.pass_rate)} ({each.passed:,} of {each.made:,})", least)
    add("95% interval", lambda each: interval_text(each.pass_rate_interval))
    add("failed", lambda each: f"{each.failed:,}")
    if any(each.errors for each in everyone):
        add("errors", lambda each: f"{each.errors:,} ({each.scored:,} of {each.made:,} scored)")
    if any(each.not_run for each in everyone):
        add("not run", lambda each: f"{each.not_run:,}")
    if any(each.first_attempt_pass_rate != each.pass_rate for each in everyone):
        add("passed with no retry", lambda each: percent(each.first_attempt_pass_rate))
    if (k := max((len(each.pass_all_k) for each in everyone), default=0)) > 1:
        add("flaky cases", lambda each: percent(each.flaky_rate))
        add(f"pass^{k} (all pass)", lambda each: percent(each.pass_all_k.get(str(k))))
        add(f"pass@{k} (any passes)", lambda each: percent(each.pass_any_k.get(str(k))))
    metrics = [info for info in shown_metrics(summary) if not _uneventful(info, summary)]
    return rows + [_metric_row(info, candidates) for info in metrics]


def shown_metrics(summary: Summary) -> list[MetricInfo]:
    """Not those that nobody asked for and that have nothing to say. An unknown cost is worth saying."""

    def shown(info: MetricInfo) -> bool:
        values = [each.metrics[info.name].value for each in summary.candidates]
        if info.listed or info.decides or info.name == "cost_usd":
            return True
        return any(values) if info.name.endswith("_usd") else any(value is not None for value in values)

    return list(filter(shown, summary.metrics))


def _uneventful(info: MetricInfo, summary: Summary) -> bool:
    """Nobody asked for it, and it says only that nothing went wrong: worth a few words, not a row."""
    if info.listed or info.decides or info.name not in _UNEVENTFUL:
        return False
    every = (candidate.metrics[info.name] for candidate in summary.candidates)
    return all(not each.scored or each.value in (1, {"none": each.scored}) for each in every)


def _metric_row(info: MetricInfo, candidates: list[CandidateSummary]) -> list[str]:
    rule = brief(info.threshold or "", 30)
    if rule and not info.decides:
        rule += " (warns)"
    row = [f"{info.name} ({candidates[0].metrics[info.name].aggregate})", rule]
    for candidate in candidates:
        each = candidate.metrics[info.name]
        notes = [f"over {each.scored:,} of {candidate.made:,}"] * (0 < each.scored < candidate.made)
        notes += [f"{each.missed:,} missed"] * bool(each.missed)
        text = aggregate_text(info.name, each.value, each.aggregate)
        row.append(f"{text} ({', '.join(notes)})" if notes else text)
    return row


def metric_notes(summary: Summary) -> Iterator[str]:
    if quiet := [info.name for info in shown_metrics(summary) if _uneventful(info, summary)]:
        yield "Wherever measured: " + ", ".join(f"{name} {_UNEVENTFUL[name]}" for name in quiet) + "."
    yield "An aggregate covers all of a candidate's runs, unless it says how many."
    if not any(info.decides for info in summary.metrics):
        yield "No metric decides anything: a run passes whenever the agent answers."
    if idle := [info.name for info in shown_metrics(summary) if not info.decides]:
        yield f"Only reported, deciding nothing: {some(idle, 40)}."


def group_heading(group: Group, summary: Summary) -> str:
    """How many runs, whose, and why."""
    shares = [f"{name} {n:,}" for name, n in group.by_candidate.items()]
    whose = f" ({some(shares, 6)})" if len(summary.candidates) > 1 else ""
    return f"{count(group.count, 'run')}{whose}: {group.title}" + ("" if group.required else " (a warning)")


def confusion_scores(confusion: Confusion) -> str:
    kappa = "undefined" if confusion.kappa is None else f"{confusion.kappa:.3f}"
    return (
        f"accuracy {percent(confusion.accuracy)}, macro F1 {confusion.macro_f1:.3f}, kappa {kappa}, "
        f"over {count(confusion.runs, 'run')} and {count(len(confusion.labels), 'label')}"
    )


def mixups_table(confusion: Confusion, limit: int) -> Table:
    rows = [["expected", "mistaken for", "runs"]]
    for mixup in confusion.most_confused[:limit]:
        actual = "(no answer, or none of the labels)" if mixup.actual == OTHER else brief(mixup.actual, 50)
        support = confusion.by_label[mixup.expected].support
        rows.append([brief(mixup.expected, 50), actual, f"{mixup.count:,} of {support:,}"])
    return rows


def matrix_table(confusion: Confusion) -> Table:
    rows = [["expected ↓ actual →", *(brief(label, 30) for label in confusion.columns)]]
    for label, counts in zip(confusion.labels, confusion.matrix, strict=True):
        rows.append([brief(label, 30), *(f"{n:,}" for n in counts)])
    return rows


def labels_table(confusion: Confusion, limit: int) -> Table:
    """The weakest labels first."""
    used = [(label, each) for label, each in confusion.by_label.items() if each.f1 is not None]
    rows = [["label", "precision", "recall", "F1", "runs"]]
    for label, each in sorted(used, key=lambda item: item[1].f1 or 0)[:limit]:
        scores = (
            "–" if score is None else f"{score:.3f}" for score in (each.precision, each.recall, each.f1)
        )
        rows.append([brief(label, 50), *scores, f"{each.support:,}"])
    return rows


def diff_heading(diff: CandidateDiff) -> str:
    against = f" against {diff.baseline_name}" if diff.baseline_name not in ("", diff.name) else ""
    return f"{diff.name}{against}: {diff.verdict or 'not tested'}"


def diff_cases(diff: CandidateDiff, limit: int) -> Iterator[str]:
    lists = {
        "Regressed": diff.regressed,
        "Improved": diff.improved,
        "Not paired, new": diff.added,
        "Not paired, only in the baseline": diff.removed,
        "Not paired, content changed": diff.changed,
        "Not paired, no scored run on one side": diff.unscored,
    }
    return (f"{title} ({len(ids):,}): {some(ids, limit)}" for title, ids in lists.items() if ids)


def changes_table(diff: CandidateDiff) -> Table:
    """The metrics that moved come first. Only the pass rate's change is tested."""
    rows = [["metric", "before → after", "change (untested)"]]
    for name, each in sorted(diff.metrics.items(), key=lambda item: item[1].before == item[1].after):
        before, after = (aggregate_text(name, value, each.aggregate) for value in (each.before, each.after))
        rows.append([f"{name} ({each.aggregate})", f"{before} → {after}", each.change or ""])
    return rows
