"""Turns a suite's `agent` into a Subject, whichever form it has."""

import contextlib
import dataclasses
import functools
import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_agenteval.agents import checks
from pytest_agenteval.agents.agent import Agent
from pytest_agenteval.agents.arguments import Arguments, Supplies, plan_arguments
from pytest_agenteval.agents.blueprint import SETTINGS, Blueprint, Settings, draw_up
from pytest_agenteval.agents.calls import call_agent, is_async
from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.finding import find_agent
from pytest_agenteval.agents.loop import start_loop
from pytest_agenteval.agents.making import made_by, makes_agent
from pytest_agenteval.agents.mcp_tools import Servers
from pytest_agenteval.agents.subject import Subject, Turn
from pytest_agenteval.capture import hooks
from pytest_agenteval.errors import Invalid, Problems, RunError
from pytest_agenteval.llm.client import check_model
from pytest_agenteval.mocks.annotations import without_cells
from pytest_agenteval.mocks.world import World
from pytest_agenteval.suite.merge import deep_merge
from pytest_agenteval.suite.schema import Candidate, CaseSpec, Suite
from pytest_agenteval.threads import call_user


def prepare_agent(
    suite: Suite,
    candidates: list[Candidate],
    registry: Mapping[Any, Any],
    is_fixture: Callable[[str], bool],
    world: World,
) -> Subject:
    spec = suite.spec.agent
    if spec.form == "http":
        from pytest_agenteval.agents.http import prepare_http

        return prepare_http(suite, candidates)
    if spec.form == "command":
        from pytest_agenteval.agents.command import prepare_command

        return prepare_command(suite, candidates)
    agent = find_agent(spec, registry)
    supplies = Supplies(
        where=spec.at(),
        fields={name for case in suite.cases if isinstance(case.input, dict) for name in case.input},
        is_fixture=is_fixture,
        mocked={kind for design in world.every_design() for kind in design.kinds},
        only_mocks=spec.form == "type",
        conversation=suite.spec.kind == "conversation",
    )
    stage = _Stage(suite, supplies, world)
    return (
        stage.for_agent(agent, candidates)
        if isinstance(agent, Agent)
        else stage.for_function(agent, candidates)
    )


@dataclass
class _Stage:
    """What an agent in this process runs on. One that a function makes is checked in its run, not at load."""

    suite: Suite
    supplies: Supplies
    world: World
    servers: Servers = field(default_factory=Servers)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with hooks.installed(), self.servers.installed():
            yield

    def for_agent(self, agent: Agent, candidates: list[Candidate]) -> Subject:
        blueprint, settings = self._checked_agent(agent, candidates, self.suite.cases, self.supplies)

        described = {
            "settings": {name: getattr(agent, name) for name in SETTINGS},
            "tools": [tool.offer for tool in blueprint.tools.values()],
            "validators": [arguments.name for _, arguments in blueprint.validators],
            "output": blueprint.output and blueprint.output.schema,
        }
        return Subject(
            start=functools.partial(self._start_loop, blueprint, settings),
            installed=self.installed,
            fixtures=list(dict.fromkeys(name for each in blueprint.functions for name in each.fixtures)),
            identity=json.dumps(described, sort_keys=True, default=str),
            system_prompt=agent.system_prompt,
        )

    def for_function(self, function: Callable[..., Any], candidates: list[Candidate]) -> Subject:
        arguments = self._checked_function(function, candidates, self.suite.cases, self.supplies)
        overlaps = is_async(function) or inspect.isasyncgenfunction(function)
        reason = f"{arguments.name} is a plain function, which may not be thread-safe"
        return Subject(
            start=functools.partial(self._start_function, function, arguments),
            installed=self.installed,
            fixtures=arguments.fixtures,
            one_at_a_time=None if overlaps else reason,
            identity=arguments.name,
        )

    def _checked_agent(
        self, agent: Agent, candidates: list[Candidate], cases: list[CaseSpec], supplies: Supplies
    ) -> tuple[Blueprint, dict[str, Settings]]:
        spec = self.suite.spec
        blueprint = draw_up(agent, supplies)
        default = blueprint.settings(spec.variants[0], spec.agent.config)
        problems = Problems()
        setups = {}
        for candidate in candidates:
            variant, config = candidate.variant, deep_merge(spec.agent.config, candidate.variant.agent_config)
            with problems.gather():
                settings = blueprint.settings(variant, config)
                setups[variant.name] = settings, config
                if candidate.model:
                    settings = dataclasses.replace(settings, model=default.model)  # the suite's is used
                elif settings.model:
                    check_model(settings.model, spec.budget_usd is not None)
                else:
                    raise Invalid(
                        f"{supplies.where}: the agent has no model; add `models: [OpenAI:gpt-4o-mini]`"
                    )
                if variant.name != spec.variants[0].name and not (
                    supplies.config_seen and variant.agent_config
                ):
                    checks.check_variant_reaches_agent(
                        variant, blueprint, settings, default, config != spec.agent.config
                    )
        with problems.gather():
            checks.check_mocked(blueprint.functions, self.world, cases, supplies.where)
        if spec.agent.form != "declared":  # there the suite itself names the server
            with problems.gather():
                checks.check_servers_allowed(blueprint.servers, self.world)
        with problems.gather():
            checks.check_cases(cases, functools.partial(checks.check_agent_case, blueprint, setups.values()))
        problems.raise_any()
        return blueprint, {name: settings for name, (settings, _) in setups.items()}

    def _checked_function(
        self,
        function: Callable[..., Any],
        candidates: list[Candidate],
        cases: list[CaseSpec],
        supplies: Supplies,
    ) -> Arguments:
        arguments = plan_arguments(function, supplies)
        arguments.makes_agent = makes_agent(function)
        problems = Problems()
        with problems.gather():
            checks.check_mocked([arguments], self.world, cases, supplies.where)
        with problems.gather():
            checks.check_cases(cases, functools.partial(checks.check_function_case, arguments))
        if not arguments.makes_agent:
            if supplies.conversation and not (arguments.run or arguments.messages):
                problems.append(
                    f"{supplies.where}: {arguments.name} would never see the conversation; "
                    "give it a parameter `messages`, or `run` for `run.messages`"
                )
            for candidate in [] if supplies.config_seen else candidates:
                with problems.gather():
                    checks.check_variant_reaches_function(candidate.variant, arguments)
        problems.raise_any()
        return arguments

    def _start_loop(
        self, blueprint: Blueprint, by_variant: dict[str, Settings], run: RunContext, case: CaseSpec
    ) -> contextlib.AbstractAsyncContextManager[Turn]:
        if blueprint.functions:  # a model call made by a tool is counted, and left as it is
            hooks.watch(run._live, self._unswapped)
        return start_loop(blueprint, by_variant[run._live.candidate.variant.name], self.servers, run, case)

    @functools.cached_property
    def _unswapped(self) -> Any:
        return self.suite.spec.agent.model_copy(update={"swap": []})

    @contextlib.asynccontextmanager
    async def _start_function(
        self, function: Callable[..., Any], arguments: Arguments, run: RunContext, case: CaseSpec
    ) -> AsyncIterator[Turn]:
        run.input = without_cells(case.input)
        hooks.watch(run._live, self.suite.spec.agent)
        keywords = functools.partial(arguments.bind, run, case.input)
        async with contextlib.AsyncExitStack() as stack:

            async def start(made: Any) -> Turn:
                try:
                    starting = await call_user(self._start_of, made, bool(arguments.run), run, case)
                except Invalid as invalid:
                    raise RunError(f"the agent that {arguments.name} made", str(invalid)) from None
                started: Turn = await stack.enter_async_context(starting())
                return started

            async def turn() -> Any:
                output = await call_agent(function, keywords)
                # A function that does not say that it returns an Agent may do so all the same.
                return await (await start(output))() if isinstance(output, Agent) else output

            if arguments.makes_agent:
                yield await start(await stack.enter_async_context(made_by(function, keywords)))
            else:
                yield turn

    def _start_of(
        self, made: Any, config_seen: bool, run: RunContext, case: CaseSpec
    ) -> Callable[[], contextlib.AbstractAsyncContextManager[Turn]]:
        supplies = dataclasses.replace(
            self.supplies, is_fixture=run.fixtures.__contains__, config_seen=config_seen
        )
        if isinstance(made, Agent):
            blueprint, settings = self._checked_agent(made, [run._live.candidate], [case], supplies)
            return functools.partial(self._start_loop, blueprint, settings, run, case)
        if not callable(made):
            raise Invalid(f"{supplies.where}: it must give an Agent or something to call, not {made!r:.80}")
        arguments = self._checked_function(made, [run._live.candidate], [case], supplies)
        return functools.partial(self._start_function, made, arguments, run, case)
