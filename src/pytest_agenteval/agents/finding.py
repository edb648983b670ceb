"""Finds the Agent or function that a suite names, or makes the Agent that it declares."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pytest_agenteval.agents.agent import Agent
from pytest_agenteval.errors import Invalid, Problems, did_you_mean
from pytest_agenteval.suite.files import read_data
from pytest_agenteval.suite.imports import resolve
from pytest_agenteval.suite.schema import AgentSpec


def find_agent(spec: AgentSpec, registry: Mapping[Any, Any]) -> Agent | Callable[..., Any]:
    if spec.form == "declared":
        return _declared(spec)
    name, where = str(getattr(spec, spec.form)), spec.at(spec.form)
    if spec.form == "python":
        found = resolve(name, where)
    else:
        matching = [agent for key, agent in registry.items() if str(key) == name]
        if not matching:
            hint = (
                did_you_mean(name, map(str, registry))
                or "; return it from pytest_agenteval_agents() in a conftest.py"
            )
            raise Invalid(f'{where}: no agent is registered as "{name}"{hint}')
        if any(agent is not matching[0] for agent in matching):
            raise Invalid(
                f'{where}: two agents are registered as "{name}", by number and by text; rename one'
            )
        found = matching[0]
    if not isinstance(found, Agent) and not callable(found):
        raise Invalid(
            f'{where}: "{name}" is a {type(found).__name__}, not a function or a pytest_agenteval.Agent; '
            "name a function that calls it"
        )
    return found  # type: ignore[no-any-return]


def _declared(spec: AgentSpec) -> Agent:
    problems = Problems()

    def resolved(key: str, entries: list[Any]) -> list[Any]:
        found = []
        for place, entry in enumerate(entries):
            with problems.gather():
                found.append(resolve(entry, spec.at(key, place)) if isinstance(entry, str) else entry)
        return found

    tools, validators = resolved("tools", spec.tools), resolved("validators", spec.validators)
    output, where = spec.output_schema, spec.at("output_schema")
    if isinstance(output, str):
        with problems.gather():
            is_type = re.fullmatch(r"[\w.]+:[\w.]+", output)
            output = resolve(output, where) if is_type else read_data(where.file.parent / output, where)
    problems.raise_any()
    return Agent(
        system_prompt=spec.system_prompt,
        prompt=spec.prompt,
        model=spec.model,
        output=output,
        tools=tools,
        validators=validators,
        max_retries=spec.max_retries,
        max_steps=spec.max_steps,
        stop_execution=spec.stop_execution,
    )
