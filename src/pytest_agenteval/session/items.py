"""A run as a pytest item."""

from collections.abc import Callable
from typing import Any, cast

import pytest
from _pytest.fixtures import FixtureDef, FuncFixtureInfo

from pytest_agenteval.redaction import redact
from pytest_agenteval.reports.text import printable
from pytest_agenteval.runner.evaluation import Outcome
from pytest_agenteval.runner.prepare import Planned, Prepared


class SuiteItems:
    """What the items of one suite share."""

    def __init__(self, node: pytest.Module, prepared: Prepared, wait: Callable[["RunItem"], Outcome]) -> None:
        self.node = node
        self.prepared = prepared
        self.wait = wait
        if prepared.fixtures:
            node.add_marker(pytest.mark.usefixtures(*prepared.fixtures))
        self.fixture_info: FuncFixtureInfo = node.session._fixturemanager.getfixtureinfo(
            cast(pytest.Item, node), _no_body, None
        )
        # Other plugins' autouse fixtures are none of the agent's business.
        self.fixtures: list[FixtureDef[Any]] = [
            found[-1]
            for name, found in self.fixture_info.name2fixturedefs.items()
            if name in prepared.fixtures or found[-1].func.__module__.rpartition(".")[2] == "conftest"
        ]
        # What its agent might import only when called. While it runs, these names must mean its own files.
        imported = {"conftest", (prepared.suite.spec.agent.python or "").partition(":")[0]}
        self.modules = {file.stem for file in node.path.parent.glob("*.py")} - imported
        self.one_at_a_time = self._why_one_at_a_time()

    def _why_one_at_a_time(self) -> str:
        subject = self.prepared.subject
        if subject is None or not self.prepared.calls_agent:
            return ""
        if narrow := [fixture.argname for fixture in self.fixtures if fixture.scope in ("function", "class")]:
            return (
                f'each run needs its own "{narrow[0]}", a function-scoped fixture; '
                'give it scope="module" and the runs go in parallel, or use -n'
            )
        if subject.one_at_a_time and not (
            self.prepared.suite.spec.parallel or self.prepared.options.parallel
        ):
            return f"{subject.one_at_a_time}; set `parallel:` if it is safe in threads, or use -n"
        return ""

    def make(self, runs: list[Planned]) -> list["RunItem"]:
        repeats = max((run.key.repeat for run in runs), default=1)
        items = []
        for run in runs:
            case = printable(run.key.case_id).replace("\n", "\\n")
            label = run.key.candidate + (f"-{run.key.repeat}-{repeats}" if repeats > 1 else "")
            item = RunItem.from_parent(
                self.node,
                name=f"{case}[{label}]",
                originalname=case,
                callobj=_no_body,
                fixtureinfo=self.fixture_info,
            )
            item.suite, item.planned = self, run
            item.extra_keyword_matches.update(run.case.tags)
            items.append(item)
        return items


def _no_body() -> None:
    """pytest wants a function behind each item that takes fixtures."""


class _NamedInFull(pytest.Item):
    def __init__(self, name: str, parent: pytest.Collector, **settings: Any) -> None:
        # pytest 9.2 takes the `[…]` of an id from real parametrization only, unless the id is given as text.
        settings["nodeid"] = f"{parent.nodeid}::{name}"
        super().__init__(name, parent, **settings)


class RunItem(pytest.Function, _NamedInFull):
    suite: SuiteItems
    planned: Planned
    outcome: Outcome | None = None

    def setup(self) -> None:
        """The run is awaited here, since only a failure outside the call shows as an error in pytest and JUnit."""
        super().setup()
        if self.config.getoption("setuponly", False):
            return
        self.outcome = outcome = self.suite.wait(self)
        self.user_properties[:] = outcome["properties"]
        self.add_report_section("run", "stdout", outcome["printed"])
        if outcome["status"] == "error":
            raise _Ended(outcome["text"])
        if outcome["status"] == "not_run":
            raise pytest.skip.Exception(f"not run: {outcome['text']}", _use_item_location=True)

    def runtest(self) -> None:
        if self.outcome and self.outcome["status"] == "failed":
            raise _Ended(self.outcome["text"])

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name

    def _repr_failure_py(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, _Ended):
            return str(excinfo.value)  # pytest's own rendering takes 25 ms, and would show only our frames
        # With no locals or arguments, which may hold a key.
        shown = excinfo.getrepr(style="short", tbfilter=True, showlocals=False, funcargs=False)
        return redact(f"{excinfo.exconly()}\n\n{shown}")


class _Ended(Exception):
    """A run failed or was an error. The text is all that pytest is to show."""
