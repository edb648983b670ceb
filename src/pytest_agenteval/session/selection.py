"""Turns suite files into items, selects among them, and announces the resulting plans."""

import json
import os
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_agenteval.capture.hooks import placeholder_keys
from pytest_agenteval.errors import Problems
from pytest_agenteval.records import Key, Plan, adapter
from pytest_agenteval.redaction import hide_environment, redact
from pytest_agenteval.runner.desk import Desk
from pytest_agenteval.runner.prepare import check_selection, is_selected, lay_out, make_plan, prepare
from pytest_agenteval.session.controller import controller_of, options_of
from pytest_agenteval.session.items import RunItem, SuiteItems
from pytest_agenteval.session.lookahead import LookAhead
from pytest_agenteval.suite.load import load_suite
from pytest_agenteval.threads import core
from pytest_agenteval.workers.calls import RemoteDesk
from pytest_agenteval.workers.link import CHANNEL


def selection_of(config: pytest.Config) -> "Selection":
    if not config.pluginmanager.has_plugin("agenteval-selection"):
        config.pluginmanager.register(Selection(config), "agenteval-selection")
    return cast(Selection, config.pluginmanager.get_plugin("agenteval-selection"))


class Selection:
    """A pytest plugin, in each process that collects: the only one, or each xdist worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._problems = Problems()
        self._options = options_of(config, self._problems)
        self._suites: dict[Path, SuiteItems] = {}
        self._only_cases: dict[SuiteItems, set[str] | None] = {}
        self._items: list[pytest.Item] = []
        self._channel = getattr(config, "workerinput", {}).get(CHANNEL)
        self._desk = (
            cast(Desk, RemoteDesk(self._channel, self._take_share))
            if self._channel
            else controller_of(config).desk
        )
        self._look_ahead = LookAhead(config, self._desk)
        config.pluginmanager.register(self._look_ahead, "agenteval-look-ahead")
        hide_environment()
        # litellm silences these itself, but pytest resets the filters for each test.
        config.addinivalue_line("filterwarnings", "ignore:.*`ReadOnly` qualifier:UserWarning")
        if self._options.replay or self._options.rescore or self._options.validate:
            stack = ExitStack()
            stack.enter_context(placeholder_keys())
            config.add_cleanup(stack.close)

    def collect(self, node: pytest.Module) -> list[RunItem]:
        id = Path(os.path.relpath(node.path, self._config.rootpath)).as_posix()
        with self._problems.gather():
            if self._options.history:
                core.call(self._desk.meet(id, load_suite(node.path).spec.name))
                return []
            if node.path not in self._suites:
                fixtures = node.session._fixturemanager
                prepared = prepare(
                    node.path,
                    id,
                    self._options,
                    lambda: _registry(node),
                    lambda name: bool(fixtures.getfixturedefs(name, node)),
                )
                self._suites[node.path] = SuiteItems(node, prepared, self._look_ahead.wait)
            suite = self._suites[node.path]
            earlier = core.call(self._desk.meet(id, suite.prepared.suite.spec.name))
            self._only_cases[suite] = earlier["cases"]
            return suite.make(
                lay_out(suite.prepared, earlier["keys"] and [Key(*key) for key in earlier["keys"]])
            )
        return []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if dropped := {
            item: None for item in items if isinstance(item, RunItem) and not self._is_wanted(item)
        }:
            items[:] = [item for item in items if item not in dropped]
            self._config.hook.pytest_deselected(items=list(dropped))
        yield
        items[:] = _regrouped(items)

    def _is_wanted(self, item: RunItem) -> bool:
        only = self._only_cases[item.suite]
        return is_selected(item.planned.case, self._options) and (
            only is None or item.planned.case.id in only
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items = session.items
        if not self._channel:
            self._look_ahead.expect(session.items)
        if not self._problems and not self._options.history:
            with self._problems.gather():
                check_selection([suite.prepared.suite for suite in self._suites.values()], self._options)
        core.call(self._desk.complain([redact(problem) for problem in self._problems]))
        selected: dict[SuiteItems, list[Any]] = {}
        for item in session.items:
            if isinstance(item, RunItem):
                selected.setdefault(item.suite, []).append(item.planned)
        for suite, runs in selected.items():
            prepared = suite.prepared
            self._look_ahead.cold_models += prepared.models_called
            plan = json.dumps(adapter(Plan).dump_python(make_plan(prepared, runs))).encode()
            parallel = prepared.suite.spec.parallel
            core.call(
                self._desk.announce(prepared.id, suite.node.nodeid, plan, parallel, suite.one_at_a_time)
            )

    def _take_share(self, indices: list[int]) -> None:
        self._look_ahead.expect(self._items[index] for index in indices)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        # Registered after the controller's, so this comes first: every run is in before the summary.
        self._look_ahead.finish()
        return (yield)


def _registry(node: pytest.Module) -> dict[Any, Any]:
    """The nearest conftest has the last word."""
    return {
        key: agent for found in reversed(node.ihook.pytest_agenteval_agents()) for key, agent in found.items()
    }


def _regrouped(items: list[pytest.Item]) -> list[pytest.Item]:
    """After any shuffling: a suite's items together, so that they overlap, and within it each case's. No run twice."""
    groups: dict[object, dict[str, dict[object, pytest.Item]]] = {}
    for position, item in enumerate(items):
        if isinstance(item, RunItem):
            groups.setdefault(item.suite, {}).setdefault(item.planned.case.id, {})[item.planned.key] = item
        else:
            groups[position] = {"": {position: item}}
    return [item for group in groups.values() for runs in group.values() for item in runs.values()]
