"""Keeps many runs in flight under ordinary items: while one item waits for its run, the next ones start."""

import asyncio
import concurrent.futures
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks

from pytest_agenteval.garbage import building_for_good, searching_seldom
from pytest_agenteval.llm import client
from pytest_agenteval.redaction import hide_environment, redact
from pytest_agenteval.runner.desk import Desk
from pytest_agenteval.runner.evaluation import Outcome
from pytest_agenteval.runner.make import make_run
from pytest_agenteval.runner.options import DEFAULT_PARALLEL
from pytest_agenteval.session.items import RunItem, SuiteItems
from pytest_agenteval.session.printing import routed_prints
from pytest_agenteval.suite import imports
from pytest_agenteval.suite.schema import Model
from pytest_agenteval.threads import core

# With fewer runs queued than this many times those in flight, one slow run would leave the slots idle.
QUEUE_FACTOR = 10
CLEAN_UP_S = 10.0


class LookAhead:
    """A pytest plugin, in each process that runs items."""

    def __init__(self, config: pytest.Config, desk: Desk) -> None:
        self.cold_models: list[Model] = []
        self._config = config
        self._desk = desk
        self._upcoming: deque[pytest.Item] = deque()
        self._started: dict[RunItem, concurrent.futures.Future[Outcome]] = {}
        self._tasks: dict[asyncio.Task[Any], SuiteItems] = {}
        self._open: dict[SuiteItems, ExitStack] = {}
        self._current: SuiteItems | None = None
        self._pytest_timeout_s: float | None = None

    def expect(self, items: Iterable[pytest.Item]) -> None:
        """This process will run these items, in this order."""
        self._upcoming.extend(list(items))

    def wait(self, item: RunItem) -> Outcome:
        suite = item.suite
        while self.cold_models:  # of every suite, since their runs may overlap
            with building_for_good():
                client.warm_up(self.cold_models.pop())
        if suite is not self._current:
            self._current = suite
            imports.enter(suite.prepared.suite.path)
            suite.node.addfinalizer(lambda: self._close(suite))  # runs before its fixtures go down
            hide_environment()  # which its fixtures may have added to
        if item not in self._started:
            self._start(item, item)
        parallel = suite.prepared.options.parallel or suite.prepared.suite.spec.parallel or DEFAULT_PARALLEL
        while self._upcoming and len(self._started) < QUEUE_FACTOR * parallel and not suite.one_at_a_time:
            later = self._upcoming[0]
            if not isinstance(later, RunItem) or not _may_overlap(suite, later.suite):
                break
            self._upcoming.popleft()
            if later not in self._started and _will_run_like(item, later):
                self._start(later, item)
        return self._started.pop(item).result()

    def _start(self, item: RunItem, host: RunItem) -> None:
        """`host` is the item being set up, whose fixtures are alive."""
        prepared = item.suite.prepared
        if item.suite not in self._open:
            self._open[item.suite] = stack = ExitStack()
            stack.enter_context(prepared.installed())
            if self._config.getoption("capture", "no") != "no":
                stack.enter_context(routed_prints())
        fixtures = {name: host.funcargs[name] for name in prepared.fixtures}
        timeout_s = min(prepared.suite.spec.timeout_s, self._pytest_timeout_s or float("inf"))

        async def tracked() -> Outcome:
            task = asyncio.current_task()
            assert task
            self._tasks[task] = item.suite
            try:
                return await make_run(self._desk, prepared, item.planned, fixtures, timeout_s)
            finally:
                del self._tasks[task]

        self._started[item] = core.submit(tracked())

    def _close(self, suite: SuiteItems) -> None:
        self._current = None
        session = suite.node.session
        if session.shouldfail or session.shouldstop:
            self._stop()
        elif suite in self._open:
            # Its items may come again, after another file's: what has been started is seen through.
            concurrent.futures.wait([run for item, run in self._started.items() if item.suite is suite])
            self._open.pop(suite).close()

    def _stop(self) -> None:
        core.call(self._cancel_all())
        while self._open:
            self._open.popitem()[1].close()

    async def _cancel_all(self) -> None:
        if tasks := list(self._tasks):
            for task in reversed(tasks):  # the queued ones first, or they would take the freed slots
                task.cancel()
            await asyncio.wait(tasks, timeout=CLEAN_UP_S)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with searching_seldom():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        if self._upcoming and self._upcoming[0] is item:
            self._upcoming.popleft()

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """pytest-timeout would time the wait for a run. Its limit becomes the run's own instead."""
        if not isinstance(item, RunItem):
            return None
        self._pytest_timeout_s = settings.timeout
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, RunItem):
            return report
        report.sections = [(title, redact(text)) for title, text in report.sections]
        if report.when == "teardown":
            item.outcome = None
        elif item.outcome:
            last_phase = report.when == "call" or not report.passed
            report.duration = item.outcome["duration_s"] if last_phase else 0.0
        elif not report.passed:
            error = str(report.longrepr) if report.failed else None
            core.call(self._desk.unmade(item.suite.prepared.id, tuple(item.planned.key), error))
        return report

    def finish(self) -> None:
        self._stop()
        core.call(client.close())


def _may_overlap(suite: SuiteItems, later: SuiteItems) -> bool:
    """Another suite's runs may start early where all that they need is already there, and stays."""
    if later is suite:
        return True
    return (
        not later.one_at_a_time
        and not suite.modules & later.modules
        and all(fixture.scope == "session" for fixture in suite.fixtures)
        and set(later.fixtures) <= set(suite.fixtures)
        and not (suite.prepared.suite.spec.integrations or later.prepared.suite.spec.integrations)
    )


def _will_run_like(item: RunItem, later: RunItem) -> bool:
    """Any mark may make a plugin skip an item, so only those marked like the one that is running start early."""
    marks = [[mark for mark in each.own_markers if mark.name != "skipif"] for each in (item, later)]
    return marks[0] == marks[1] and evaluate_skip_marks(later) is None
