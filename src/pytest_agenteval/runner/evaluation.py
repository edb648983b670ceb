"""One evaluation while it runs: its folder, its money, and the runs handed in so far."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict

from pytest_agenteval.errors import Invalid, short_path
from pytest_agenteval.llm.budget import Budget
from pytest_agenteval.records import Case, Ending, Fault, Key, Plan, Run, Status, dump_run, load_run
from pytest_agenteval.reports.failure import failure_text
from pytest_agenteval.reports.text import printable
from pytest_agenteval.reports.write import write_reports
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.store import Folder, light, run_file
from pytest_agenteval.results.summary import summarize
from pytest_agenteval.runner.earlier import Earlier
from pytest_agenteval.runner.slots import Slots

LONGEST_PRINTED = 20_000


class Outcome(TypedDict):
    """What a pytest item shows of its run."""

    status: Status
    text: str
    properties: list[tuple[str, Any]]
    duration_s: float
    printed: str


class Evaluation:
    def __init__(
        self, plan: Plan, results_dir: Path, earlier: Earlier, slots: Slots, one_at_a_time: str
    ) -> None:
        self.plan = plan
        self.results_dir = results_dir
        self.earlier = earlier
        self.slots = slots
        self.one_at_a_time = one_at_a_time  # why its runs do not overlap, if so
        self.budget = Budget(plan.budget_usd)
        self.runs: dict[Key, Run] = {}  # without their traces
        self.counts: Counter[Status] = Counter()
        self.withdrawn: set[Key] = set()  # skipped by a mark, and so no part of the verdict
        self.crashed = False
        self.notes: list[str] = []

    def begin(self, *, resume: bool) -> None:
        source = self.earlier.source if resume else None
        try:
            self.folder = Folder.create(self.results_dir, self.plan, self._resumed(source) if source else ())
        except OSError as error:
            raise Invalid(
                f"{short_path(self.results_dir)}: results cannot be written here ({error.strerror}); "
                "choose another place with --eval-results-dir"
            ) from None
        self._shown = short_path(self.folder.path)
        self._started = time.monotonic()

    def _resumed(self, source: Folder) -> Iterator[tuple[Key, bytes]]:
        for key in self.plan.runs:
            run = source.run(key)
            if (
                run
                and run.status in ("passed", "failed")
                and run.fingerprint == self.plan.fingerprints[key.case_id]
            ):
                self._count(run)
                yield key, dump_run(run)
        cost = sum(run.spent_usd for run in self.runs.values())
        self.notes.append(
            f"Runs kept from {source.id}: {len(self.runs):,}. Their ${cost:.4f} was spent earlier."
        )

    def add(self, stored: bytes, duration_s: float = 0.0) -> Outcome:
        run = load_run(stored)
        self._keep(run, stored)
        return self.outcome(run, duration_s)

    def add_error(self, key: Key, source: str, message: str) -> None:
        run = Run(case=Case(key.case_id), candidate=key.candidate, repeat=key.repeat, status="error")
        run.errors, run.fingerprint = [Fault(source, message)], self.plan.fingerprints[key.case_id]
        self.add(dump_run(run))

    def _keep(self, run: Run, stored: bytes) -> None:
        try:
            self.folder.add(run.key, stored)
        except OSError as error:
            # Spend no more on runs that cannot be kept.
            self.crashed = True
            self.budget.close(f"results cannot be written to {self._shown}: {error.strerror}")
        self.crashed |= any(fault.source == "harness" for fault in run.errors)
        self._count(run)

    def _count(self, run: Run) -> None:
        self.runs[run.key] = light(run)
        self.counts[run.status] += 1

    def outcome(self, run: Run, duration_s: float = 0.0) -> Outcome:
        text = run.not_run_reason or ""
        if run.status in ("failed", "error"):
            text = failure_text(run, f"{self._shown}/{run_file(run.key)}")
        values = [(name, each.value) for name, each in run.metrics.items() if each.value is not None]
        return {
            "status": run.status,
            "text": text,
            "properties": [
                (name, printable(value) if isinstance(value, str) else value) for name, value in values
            ],
            "duration_s": duration_s or run.duration_s or 0.0,
            "printed": printable(run.trace.printed[-LONGEST_PRINTED:]),
        }

    def end(self, *, interrupted: bool, crashed: bool) -> Summary | None:
        """None where every item was skipped: there was no evaluation."""
        self.plan.runs = [key for key in self.plan.runs if key not in self.withdrawn]
        if not self.plan.runs:
            self.folder.discard()
            return None
        if self.withdrawn:
            self.notes.append(f"Runs that pytest skipped, which count nowhere: {len(self.withdrawn):,}.")
        budget, unmade = self.budget, len(self.plan.runs) - len(self.runs) + self.counts["not_run"]
        status: Literal["completed", "budget_exhausted", "interrupted", "crashed"] = "completed"
        if crashed or self.crashed:
            status = "crashed"
        elif unmade:
            status = "budget_exhausted" if budget.exhausted and not interrupted else "interrupted"
        if budget.closed and (self.crashed or budget.exhausted):
            self.notes.append(f"Model calls were stopped: {budget.closed}.")
        elif budget.slowed:
            self.notes.append(
                "The budget limited how many calls were in flight, since each reserves its worst case. "
                "A lower `max_tokens` in the model's `params`, or a higher budget, lifts that."
            )
        ending = Ending(
            status=status,
            spent_usd=budget.spent,
            unpriced_calls=budget.unpriced_calls,
            lost_calls=budget.lost_calls,
            duration_s=time.monotonic() - self._started,
            notes=self.notes,
        )
        return summarize(self.folder.id, self.plan, list(self.runs.values()), ending, self.earlier.comparison)

    def write(self, summary: Summary) -> None:
        write_reports(self.folder, summary, list(self.runs.values()))
