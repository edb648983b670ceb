"""Holds an agent against its suite's cases, mocks and variants, before any money is spent."""

import difflib
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import pydantic

from pytest_agenteval.agents.arguments import Arguments
from pytest_agenteval.agents.attachments import part_for
from pytest_agenteval.agents.blueprint import SETTINGS, Blueprint, Settings, prompt_values
from pytest_agenteval.errors import Invalid, Where, did_you_mean
from pytest_agenteval.mocks.annotations import asks_for, mismatches
from pytest_agenteval.mocks.network import host_and_port
from pytest_agenteval.mocks.world import World
from pytest_agenteval.suite.schema import CaseSpec, McpServer, Variant
from pytest_agenteval.templates import fill_environment


def check_cases(cases: Iterable[CaseSpec], check: Callable[[CaseSpec], object]) -> None:
    """Raises Invalid with what `check` raises as ValueError. Cases with the same problem share a line."""
    failing: dict[str, list[CaseSpec]] = {}
    for case in cases:
        try:
            check(case)
        except pydantic.ValidationError as error:
            failing.setdefault(mismatches(error, "input"), []).append(case)
        except ValueError as error:
            failing.setdefault(str(error), []).append(case)
    if failing:
        raise Invalid(
            *(
                f'{first.where}: case "{first.id}"{f" and {len(rest)} more" if rest else ""}: {problem}'
                for problem, (first, *rest) in failing.items()
            )
        )


def check_function_case(arguments: Arguments, case: CaseSpec) -> None:
    arguments.from_input(case.input)
    _check_spelling(case.input, arguments.fields)


def check_agent_case(
    blueprint: Blueprint, setups: Iterable[tuple[Settings, Mapping[str, Any]]], case: CaseSpec
) -> None:
    typed = blueprint.typed_input(case.input)
    if blueprint.input and isinstance(typed, dict):
        _check_spelling(case.input, blueprint.input_fields)
    for settings, config in setups:
        prompt_values(settings, typed, config)
    for _, arguments in blueprint.validators:
        arguments.from_input(case.input, typed)
    for path in case.files:
        _check_file(path)


@functools.cache
def _check_file(path: Path) -> None:
    part_for(path)


def _check_spelling(given: Any, read: Collection[str]) -> None:
    """A field that nothing reads may be there for a metric, unless it is nearly one left at its default."""
    if isinstance(given, dict) and (left := tuple(name for name in read if name not in given)):
        for name in given:
            if name not in read and (near := _nearly(str(name), left)):
                raise ValueError(f'the agent has no input "{name}"; did you mean "{near[0]}"?')


@functools.lru_cache(1024)
def _nearly(name: str, known: tuple[str, ...]) -> list[str]:
    return difflib.get_close_matches(name, known, n=1, cutoff=0.75)


def check_mocked(functions: list[Arguments], world: World, cases: list[CaseSpec], where: Where) -> None:
    """Every integration that has no real one behind it must have a mock, in every case."""
    plain_case = next((case for case in cases if case.id not in world.by_case), None)
    for case in [*filter(None, [plain_case]), *(case for case in cases if case.id in world.by_case)]:
        kinds = [kind for design in world.designs(case) for kind in design.kinds]
        lacking = [
            f"{where}: {arguments.name} needs the integration {getattr(wanted, '__name__', wanted)}, "
            f'and case "{case.id}" has no mock of it; add one under `integrations`'
            for arguments in functions
            for name, wanted in arguments.integrations.items()
            if name not in arguments.real and not asks_for(wanted, kinds)
        ]
        if lacking:
            raise Invalid(*lacking)


def check_servers_allowed(servers: list[McpServer], world: World) -> None:
    for server in servers:
        if server.url and world.allowed:
            host, port = host_and_port(fill_environment(server.url))
            if not world.allowed.permits(host, port):
                raise Invalid(
                    f"{server.at()}: the suite has mocks, and the agent's MCP server at {host} is real; "
                    "list it in `allow_network`"
                )


def check_variant_reaches_function(variant: Variant, arguments: Arguments) -> None:
    if variant.name != "default" and variant.system_prompt is None and not variant.agent_config:
        raise _no_change(variant)
    if variant.agent_config and not arguments.run:
        raise Invalid(
            f'{variant.at("agent_config")}: this config of variant "{variant.name}" would change nothing; '
            f"give {arguments.name} a parameter `run`, and read `run.config`"
        )


def check_variant_reaches_agent(
    variant: Variant, blueprint: Blueprint, settings: Settings, default: Settings, config_differs: bool
) -> None:
    reads_run = any(arguments.run for arguments in blueprint.functions)
    read = [*SETTINGS, *settings.placeholders]
    if unread := [] if reads_run else [key for key in variant.agent_config if key not in read]:
        raise Invalid(
            f'{variant.at("agent_config", unread[0])}: "{unread[0]}" of variant "{variant.name}" would '
            "change nothing: no prompt names it, and no tool or validator takes `run`"
            f"{did_you_mean(unread[0], read)}"
        )
    others = variant.agent_config.keys() - SETTINGS
    if settings == default and not (others and config_differs):
        raise _no_change(variant)


def _no_change(variant: Variant) -> Invalid:
    return Invalid(
        f'{variant.at()}: variant "{variant.name}" would change nothing, so it would be `default` under '
        "another name; give it a different `system_prompt` or `agent_config`"
    )
