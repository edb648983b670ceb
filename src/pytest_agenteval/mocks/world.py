"""A suite's mocks: checked once, and made anew for each run."""

import collections
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, RunError
from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.mocks import network
from pytest_agenteval.mocks.annotations import asks_for
from pytest_agenteval.mocks.behaviour import error_text
from pytest_agenteval.mocks.design import Design, design_mock
from pytest_agenteval.mocks.mock import Mock
from pytest_agenteval.mocks.patching import patched
from pytest_agenteval.suite.merge import integrations_for
from pytest_agenteval.suite.schema import CaseSpec, Suite
from pytest_agenteval.threads import call_user


@dataclass
class World:
    shared: list[Design] = field(default_factory=list)
    by_case: dict[str, list[Design]] = field(default_factory=dict)  # of the cases that change them
    allowed: network.Allowed | None = None  # None: the network is not guarded
    has_stragglers: bool = False  # a run timed out, and a thread of it may still be going

    def designs(self, case: CaseSpec) -> list[Design]:
        return self.by_case.get(case.id, self.shared)

    def every_design(self) -> list[Design]:
        return [design for designs in (self.shared, *self.by_case.values()) for design in designs]

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for target in {design.target for design in self.every_design() if design.target}:
                stack.enter_context(patched(target, stays=lambda: self.has_stragglers))
            if self.allowed is not None:
                network.install()
            yield

    @asynccontextmanager
    async def open(self, live: LiveRun, case: CaseSpec) -> AsyncIterator[None]:
        live.attached["allowed"] = self.allowed
        if not (designs := self.designs(case)):
            yield
            return
        if any(design.own_class for design in designs):
            mocks = await call_user(_make_mocks, designs, live)
        else:
            mocks = _make_mocks(designs, live)
        live.attached["mocks"] = mocks
        live.attached["patches"] = {mock.design.target: mock.double for mock in mocks if mock.design.target}
        try:
            yield
        finally:
            self.has_stragglers |= live.abandoned
            live.trace.state = _state(mocks)


def prepare_world(suite: Suite) -> World:
    spec = suite.spec
    changed = [case for case in suite.cases if case.integrations]
    if not spec.integrations and not changed:
        return World()
    first = (spec.integrations or changed[0].integrations)[0]
    if spec.agent.form == "id":
        raise Invalid(
            f"{first.at()}: an agent named by `id` runs on its real integrations, so these mocks would "
            f"not be used; name it as `{{type: {spec.agent.id}}}`"
        )
    if spec.agent.form in ("http", "command"):
        raise Invalid(f"{first.at()}: mocks cannot reach an agent in another process; remove `integrations`")
    if spec.agent.form == "recorded":
        return World()
    world, problems = World(), Problems()
    try:
        world.allowed = None if spec.allow_network is True else network.Allowed(spec.allow_network or [])
    except ValueError as error:
        problems.append(f"{spec.at('allow_network')}: {error}; write each as host or host:port")
    for integration in spec.integrations:
        with problems.gather():
            world.shared.append(design_mock(integration))
    for case in changed:
        with problems.gather():
            world.by_case[case.id] = [design_mock(each) for each in integrations_for(suite, case)]
    problems.raise_any()
    return world


def mock_for(live: LiveRun, annotation: Any, name: str) -> Any:
    """This run's mock of that type, or None. Among several, the one that is named as the parameter is."""
    fitting = [mock for mock in live.attached.get("mocks", ()) if asks_for(annotation, mock.design.kinds)]
    named = [mock for mock in fitting if mock.design.name == name]
    return (named or fitting)[0].double if fitting else None


def _make_mocks(designs: list[Design], live: LiveRun) -> list[Mock]:
    try:
        return [Mock(design, live) for design in designs]
    except Exception as error:
        raise RunError("mock", f"it could not be built: {error_text(error)}") from error


def _state(mocks: list[Mock]) -> dict[str, Any]:
    """All their data by its own names. A name that several mocks use goes under each one's name."""
    states = {mock.design.name: mock.state() for mock in mocks}
    uses = collections.Counter(name for state in states.values() for name in state)
    merged: dict[str, Any] = {}
    for mock_name, state in states.items():
        for name, value in state.items():
            (merged if uses[name] == 1 else merged.setdefault(mock_name, {}))[name] = value
    return merged
