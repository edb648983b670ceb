"""The text that pytest and JUnit show for a run that did not pass."""

from pytest_agenteval.records import Run
from pytest_agenteval.reports.text import one_line, printable
from pytest_agenteval.results.causes import causes, explain
from pytest_agenteval.results.wording import brief

LONGEST_TRACEBACK = 4000


def failure_text(run: Run, trace_path: str) -> str:
    """The first line stands alone, since pytest's short summary shows no more."""
    lines = [("" if cause.required else "warning: ") + explain(run, cause, 1000) for cause in causes(run)]
    lines = lines or [f"the run ended as {run.status}"]
    if conversation := run.trace.conversation:
        lines.append(f"conversation: ended as {conversation.end} after turn {conversation.turns}")
    if run.input not in (None, {}):
        lines.append(f"input: {brief(run.input)}")
    if run.output is not None:
        lines.append(f"output: {brief(run.output, 600)}")
    lines = [one_line(line) for line in lines]
    if run.status == "failed" and run.failure and run.failure.traceback:
        lines.append(printable(run.failure.traceback[-LONGEST_TRACEBACK:]).rstrip())
    return "\n".join([*lines, one_line(f"trace: {trace_path}")])
