"""Writes an evaluation's reports, the most needed first."""

from pytest_agenteval.records import Run
from pytest_agenteval.reports.markdown import report
from pytest_agenteval.reports.tables import write_tables
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.history import append_history
from pytest_agenteval.results.store import Folder, to_json, transcript_file
from pytest_agenteval.results.summary import in_plan_order

MOST_INDENTED = (
    10_000  # runs; indenting makes a committed baseline easy to review, and json five times slower
)


def write_reports(folder: Folder, summary: Summary, runs: list[Run]) -> None:
    runs = in_plan_order(folder.plan, runs)
    wanted = folder.plan.reports
    folder.write(
        "summary.json", to_json(summary, indent=2 if summary.planned_runs <= MOST_INDENTED else None)
    )
    append_history(folder.path.parent, summary)
    if "markdown" in wanted:
        folder.write("report.md", report(folder, summary, runs))
    if "csv" in wanted:
        write_tables(folder, summary, runs)
    if "transcripts" in wanted and (talks := [run for run in runs if run.trace.conversation]):
        _write_transcripts(folder, talks)
    if "html" in wanted:
        from pytest_agenteval.reports.html import write_html

        write_html(folder, summary, runs)


def _write_transcripts(folder: Folder, runs: list[Run]) -> None:
    from pytest_agenteval.reports.transcripts import transcript

    (folder.path / "transcripts").mkdir(exist_ok=True)
    for light in runs:
        if (run := folder.run(light.key)) and run.trace.conversation:
            folder.write(transcript_file(run.key), transcript(run, run.trace.conversation))
