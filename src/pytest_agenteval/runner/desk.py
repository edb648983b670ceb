"""Where runs are admitted and handed in. A pytest session has one, on the controller, however many workers.

Its async methods run on the core loop, and take and give plain data so that workers can call them too.
"""

import json
import math
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agenteval.errors import Problems
from pytest_agenteval.llm.permits import Permits
from pytest_agenteval.records import Key, Plan, adapter
from pytest_agenteval.results.baseline import check_baseline
from pytest_agenteval.runner.earlier import Earlier, check_resumable, inherit, look_up
from pytest_agenteval.runner.evaluation import Evaluation, Outcome
from pytest_agenteval.runner.options import DEFAULT_PARALLEL, Options
from pytest_agenteval.runner.slots import Slots

STOPPED = "the evaluation was stopped first"

caller: ContextVar[str] = ContextVar("agenteval_worker", default="")


class _InFlight(NamedTuple):
    evaluation: Evaluation
    key: Key
    worker: str


class Desk:
    def __init__(self, root: Path, options: Options, most_failures: int) -> None:
        """`most_failures` is pytest's --maxfail, or 0."""
        self.options = options
        self.permits = Permits()
        self.problems = Problems()
        self.evaluations: dict[str, Evaluation] = {}  # by suite id
        self.suites: dict[str, tuple[str, Path]] = {}  # by suite id: name and results folder
        self._node_ids: set[str] = set()
        self._workers: set[str] = set()
        self._root = root
        self._failures_left = most_failures or math.inf
        self._earlier: dict[str, Earlier] = {}
        self._in_flight: dict[str, _InFlight] = {}
        self._shared_slots = Slots(options.parallel, self._workers) if options.parallel else None

    def is_run(self, node_id: str) -> bool:
        file, _, name = node_id.partition("::")
        return bool(name) and file in self._node_ids

    @property
    def nothing_to_rerun(self) -> bool:
        return all(earlier.unpassed == set() for earlier in self._earlier.values())

    async def meet(self, suite: str, name: str) -> dict[str, Any]:
        """What an earlier evaluation decides about this suite's runs: which cases, or which keys."""
        if suite not in self.suites:
            results_dir = (self._root / suite).parent / "results"
            if self.options.results_dir:
                from pathvalidate import sanitize_filename

                results_dir = self.options.results_dir / (sanitize_filename(name, "_").strip(".") or "_")
            if (name, results_dir) in self.suites.values():
                self.problems.append(
                    f'{suite}: another suite is named "{name}" too; give each its own `name`'
                )
            self.suites[suite], self._earlier[suite] = (name, results_dir), Earlier()
            with self.problems.gather():
                self._earlier[suite] = look_up(results_dir, name, self.options)
        earlier = self._earlier[suite]
        rescored = earlier.source.plan.runs if earlier.source and self.options.rescore else None
        return {"cases": earlier.unpassed, "keys": rescored and [tuple(key) for key in rescored]}

    async def complain(self, problems: list[str]) -> None:
        self.problems += problems

    async def announce(
        self, suite: str, node_id: str, plan_json: bytes, parallel: int | None, one_at_a_time: str
    ) -> None:
        """Every worker announces the same plan, and the first is kept."""
        self._workers.add(caller.get())
        if suite in self.evaluations:
            return
        plan, earlier = adapter(Plan).validate_python(json.loads(plan_json)), self._earlier[suite]
        if earlier.source and self.options.rescore:
            inherit(plan, earlier.source)
        if earlier.comparison:
            with self.problems.gather():
                check_baseline(plan, earlier.comparison.baseline, self.options.gated)
        if earlier.source and self.options.resume:
            with self.problems.gather():
                check_resumable(plan, earlier.source)
        slots = self._shared_slots or Slots(parallel or DEFAULT_PARALLEL, self._workers)
        self.evaluations[suite] = Evaluation(plan, self.suites[suite][1], earlier, slots, one_at_a_time)
        self.permits.budgets[suite] = self.evaluations[suite].budget
        self._node_ids.add(node_id)

    async def admit(self, suite: str, fields: tuple[Any, ...], run_id: str) -> Outcome | None:
        """Wait for a place among the runs in flight. An outcome means that the run is not to be made."""
        evaluation, key = self.evaluations[suite], Key(*fields)
        if key in evaluation.runs:  # resumed, handed in by a worker that then died, or asked for twice
            return evaluation.outcome(evaluation.folder.run(key) or evaluation.runs[key])
        await evaluation.slots.acquire(caller.get())
        reason = evaluation.budget.closed
        if self._failures_left <= 0:
            reason = STOPPED
        if reason:
            evaluation.slots.release(caller.get())
            return {"status": "not_run", "text": reason, "properties": [], "duration_s": 0.0, "printed": ""}
        self._in_flight[run_id] = _InFlight(evaluation, key, caller.get())
        return None

    async def earlier_run(self, suite: str, fields: tuple[Any, ...]) -> bytes | None:
        source = self._earlier[suite].source
        return source.read(Key(*fields)) if source else None

    async def finish(self, suite: str, run_id: str, stored: bytes, duration_s: float) -> Outcome:
        try:
            outcome = self.evaluations[suite].add(stored, duration_s)
            self._failures_left -= outcome["status"] in ("failed", "error")
            return outcome
        finally:
            self._leave(run_id)

    async def unmade(self, suite: str, fields: tuple[Any, ...], error: str | None) -> None:
        """An item that never reached its run: it was skipped, or its set-up failed with `error`."""
        evaluation, key = self.evaluations[suite], Key(*fields)
        if key in evaluation.runs:
            return
        if error is None:
            evaluation.withdrawn.add(key)
        else:
            evaluation.add_error(key, "fixture", error)

    async def lose(self, worker: str, why: str | None) -> None:
        """A worker is gone. Its runs in flight were paid for in part, and may be what killed it: none is made again."""
        lost = {run_id: run for run_id, run in self._in_flight.items() if run.worker == worker}
        self.permits.abandon(set(lost))
        for run_id, run in lost.items():
            if why:
                run.evaluation.add_error(
                    run.key, "worker", f"the xdist worker died with this run in flight: {why}"
                )
            self._leave(run_id)

    async def close(self) -> None:
        """Nothing is sent after this, by whatever is left of the runs."""
        for suite, evaluation in self.evaluations.items():
            evaluation.budget.close(STOPPED)
            if strays := self.permits.stray_calls.get(suite):
                evaluation.notes.append(
                    f"Model calls that belonged to no run in flight: {strays:,}, as from an agent's long-lived thread. "
                    "They are in the spending, but in no run's trace or cost."
                )
        self.permits.abandon(set(self._in_flight))

    def _leave(self, run_id: str) -> None:
        if run := self._in_flight.pop(run_id, None):
            run.evaluation.budget.end_run(run_id)
            run.evaluation.slots.release(run.worker)
