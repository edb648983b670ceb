"""What a pytest session prints about its evaluations: the plan, the progress, the end."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_agenteval.reports.terminal import history_lines, summary_lines
from pytest_agenteval.reports.text import printable
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.history import estimate_cost
from pytest_agenteval.results.wording import count, money
from pytest_agenteval.runner.desk import Desk
from pytest_agenteval.runner.evaluation import Evaluation

# pytest takes quadratic time over its list of failures, and the report has them all.
MOST_FAILURES = 20
MOST_PROBLEMS = 100
FIRST_PROGRESS_S, PROGRESS_S = 2.0, 10.0


class Terminal:
    """A pytest plugin."""

    def __init__(self, config: pytest.Config, desk: Desk) -> None:
        self.ended: list[tuple[Summary, Path]] = []
        self._desk = desk
        self._reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        self._progress_at = float("inf")

    def _say(self, line: str, style: str = "") -> None:
        if self._reporter:
            self._reporter.write_line(printable(line), **{style: True} if style else {})

    def begin(self) -> None:
        self._progress_at = time.monotonic() + FIRST_PROGRESS_S
        for evaluation in self._desk.evaluations.values():
            for line in _planned(evaluation):
                self._say(line)

    def pytest_runtest_logstart(self) -> None:
        if time.monotonic() < self._progress_at:
            return
        self._progress_at = time.monotonic() + PROGRESS_S
        for evaluation in self._desk.evaluations.values():
            plan, counts = evaluation.plan, evaluation.counts
            if 0 < len(evaluation.runs) < len(plan.runs):
                if self._reporter and self._reporter._tw.width_of_current_line:
                    self._reporter.write("\n")
                    self._reporter.currentfspath = None
                budget = evaluation.budget
                spent = (
                    f"{money(budget.spent)} spent"
                    if budget.spent or not budget.unpriced_calls
                    else "cost unknown"
                )
                self._say(
                    f"{plan.suite}: {len(evaluation.runs):,} of {len(plan.runs):,} runs, {counts['passed']:,} passed, "
                    f"{counts['failed']:,} failed, {counts['error']:,} errors; {spent}"
                    + ("" if plan.budget_usd is None else f" of {money(plan.budget_usd)}")
                )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None]:
        stats = self._reporter.stats
        whole = {name: stats[name] for name in ("failed", "error", "") if name in stats}
        stats |= {name: self._few(name, reports) for name, reports in whole.items()}
        hidden = sum(len(whole[name]) - len(stats[name]) for name in whole if name)
        try:
            yield
        finally:
            stats |= whole
        if hidden:
            self._say(f"… and {hidden:,} more runs that did not pass, summed up below")
        self._conclude()

    def _few(self, kind: str, reports: list[Any]) -> list[Any]:
        """All of ordinary tests. Of runs, the first few, and an error that repeats only once."""
        kept, seen = [], set[str]()
        for report in reports:
            if not self._desk.is_run(report.nodeid):
                kept.append(report)
            elif kind and len(seen) < MOST_FAILURES:
                gist = str(report.longrepr).partition("\n")[0] if kind == "error" else report.nodeid
                if gist not in seen:
                    seen.add(gist)
                    kept.append(report)
        return kept

    def _conclude(self) -> None:
        desk = self._desk
        if problems := list(dict.fromkeys(desk.problems)):
            self._reporter.write_sep("=", "agenteval: invalid, so nothing was run", red=True, bold=True)
            for problem in problems[:MOST_PROBLEMS]:
                self._say(problem, "red")
            if len(problems) > MOST_PROBLEMS:
                self._say(f"… and {len(problems) - MOST_PROBLEMS:,} more", "red")
        elif desk.options.history:
            for name, results_dir in desk.suites.values():
                self._reporter.write_sep("=", printable(f"agenteval: history of {name}"))
                for line in history_lines(results_dir, name):
                    self._say(*line)
        elif desk.options.validate:
            for evaluation in desk.evaluations.values():
                for text in (*_planned(evaluation), *evaluation.plan.warnings, _estimate(evaluation)):
                    self._say(text)
        elif desk.options.rerun_failed and desk.nothing_to_rerun:
            self._say(
                "agenteval: every case passed in that evaluation, so there is nothing to rerun", "green"
            )
        for summary, folder in self.ended:
            self._reporter.write_sep("=", printable(f"agenteval: {summary.suite}"))
            for line in summary_lines(summary, folder, self._reporter._tw.fullwidth):
                self._say(*line)


def _planned(evaluation: Evaluation) -> Iterator[str]:
    plan = evaluation.plan
    budget = "no budget" if plan.budget_usd is None else f"budget {money(plan.budget_usd)}"
    sizes = f"{count(len(plan.fingerprints), 'case')}, {count(len(plan.candidates), 'candidate')}"
    yield f"{plan.suite}: {count(len(plan.runs), 'run')} planned ({sizes}); {budget}"
    if evaluation.runs:
        yield f"{plan.suite}: {len(evaluation.runs):,} of them are kept from the evaluation being resumed"
    if evaluation.one_at_a_time and len(plan.runs) > 1:
        yield f"{plan.suite}: one run at a time in each process, because {evaluation.one_at_a_time}"


def _estimate(evaluation: Evaluation) -> str:
    cost = estimate_cost(evaluation.results_dir, evaluation.plan)
    known = (
        "no earlier evaluation gives a cost estimate"
        if cost is None
        else f"estimated cost {money(cost)}, from history"
    )
    return f"{evaluation.plan.suite}: valid; {known}"
