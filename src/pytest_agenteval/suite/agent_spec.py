"""The keys of an agent, and of its variants."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pytest_agenteval.suite.files import read_text
from pytest_agenteval.suite.mock_spec import Rules
from pytest_agenteval.suite.model_spec import ModelOrText
from pytest_agenteval.suite.spec import Spec, listed
from pytest_agenteval.suite.text import beside

_DECLARED = {"system_prompt", "system_prompt_file", "prompt", "tools", "validators", "output_schema"}
_AGENT_KEYS = {
    "python": {"config", "swap"},
    "id": {"swap"},
    "type": {"config", "swap"},
    "http": {"config"},
    "command": {"config", "swap"},
    "recorded": set(),
    "declared": {"config", "model", "max_retries", "max_steps", "stop_execution", *_DECLARED},
}


class Prompted(Spec):
    system_prompt: str | None = Field(default=None, description="The system prompt.")  # or its file's text
    system_prompt_file: str | None = Field(
        default=None, description="A text file that holds the system prompt."
    )

    def finish(self) -> Iterator[str]:
        if self.system_prompt_file is not None:
            where = self.at("system_prompt_file")
            if self.system_prompt is not None:
                yield f"{where}: both system_prompt and system_prompt_file are given; keep one"
            self.system_prompt = read_text(beside(where, self.system_prompt_file), where)


class Variant(Prompted):
    """Another prompt or configuration, to compare with the default."""

    name: str = Field(min_length=1, description="Its name in reports.")
    replaces: str | None = Field(
        default=None, min_length=1, description="The part of the agent's own system prompt to replace."
    )
    agent_config: dict[str, Any] = Field(default={}, description="Merged over the agent's config.")

    def finish(self) -> Iterator[str]:
        yield from super().finish()
        if self.replaces is not None and self.system_prompt is None:
            yield f"{self.at('replaces')}: nothing replaces this text; add a system_prompt or its file"


def _exactly_one(spec: Spec, what: str, *keys: str) -> Iterator[str]:
    given = [key for key in keys if getattr(spec, key) is not None]
    if len(given) != 1:
        yield f"{spec.at()}: {what} needs exactly one of {' and '.join(keys)}; it has {len(given)}"


class McpServer(Spec):
    """An MCP server whose tools the agent gets."""

    command: list[str] | None = Field(
        default=None, min_length=1, description="The program and its arguments."
    )
    url: str | None = Field(default=None, description="The address of a running server.")
    headers: dict[str, str] = Field(default={}, description="Sent to the url; ${VAR} reads the environment.")
    env: dict[str, str] = Field(default={}, description="Environment variables for the command.")
    shared: bool | None = Field(
        default=None,
        description="Whether all runs use one connection; by default, if every tool is read-only.",
    )

    def finish(self) -> Iterator[str]:
        return _exactly_one(self, "an MCP server", "command", "url")


class ToolSpec(Spec):
    """An MCP server's tools, or one tool answered from YAML."""

    mcp: McpServer | None = Field(default=None, description="An MCP server, by command or url.")
    name: str | None = Field(default=None, description="The tool's name.")
    description: str = Field(default="", description="What the model is told of the tool.")
    parameters: dict[str, Any] | None = Field(default=None, description="A JSON Schema of its arguments.")
    behaviour: Rules = Field(default=[], description="A rule, or a list of rules, that answers it.")

    def finish(self) -> Iterator[str]:
        yield from _exactly_one(self, "a tool", "mcp", "name")
        for key in sorted(self.model_fields_set - {"mcp", "name"}) if self.mcp else ():
            yield f'{self.at(key)}: "{key}" does not go with mcp, whose server describes its tools; remove it'


class HttpSpec(Spec):
    """An agent behind a URL."""

    url: str = Field(min_length=1, description="Where to POST; ${VAR} reads the environment.")
    headers: dict[str, str] = Field(default={}, description="Request headers; ${VAR} reads the environment.")
    body: Any = Field(default=None, description="The JSON to send; the case's input by default.")
    output: str | None = Field(default=None, description="The path of the answer in the reply.")


class AgentSpec(Prompted):
    """The agent under test: one form, and the keys that go with it."""

    python: str | None = Field(default=None, description="A function or an Agent, as module:name.")
    id: int | str | None = Field(default=None, description="A registered agent, with its real integrations.")
    type: str | None = Field(default=None, description="A registered agent, with the suite's mocks.")
    http: HttpSpec | None = Field(default=None, description="An agent behind a URL, as in {url: ...}.")
    command: list[str] | None = Field(
        default=None, min_length=1, description="A program and its arguments, as in [node, agent.js]."
    )
    recorded: str | None = Field(default=None, description="A JSONL file of runs made elsewhere.")
    config: dict[str, Any] = Field(default={}, description="Settings that the agent finds in run.config.")
    swap: Annotated[list[str] | None, BeforeValidator(listed)] = Field(
        default=None, description="Swap only the agent's calls to these models."
    )

    prompt: str | None = Field(default=None, description="The first message; {name} is a field of the input.")
    model: ModelOrText | None = Field(default=None, description="The model to use when the suite lists none.")
    tools: list[str | ToolSpec] = Field(default=[], description="Each module:function, or a mapping.")
    validators: list[str] = Field(default=[], description="Checks of the output, each module:function.")
    output_schema: dict[str, Any] | str | None = Field(
        default=None, description="A JSON Schema, its file, or module:Type."
    )
    max_retries: int = Field(default=3, ge=0, description="Further attempts after a rejected output.")
    max_steps: int = Field(default=50, ge=1, description="The most model calls in a run.")
    stop_execution: bool = Field(
        default=False, description="With true, the model gets a tool to give up with."
    )

    @property
    def form(self) -> str:
        return next((form for form in _AGENT_KEYS if getattr(self, form, None) is not None), "declared")

    def finish(self) -> Iterator[str]:
        if self.form == "declared" and not self.model_fields_set & _DECLARED:
            yield (
                f"{self.at()}: the agent names nothing to run; give it python, id, type, http, command, "
                "recorded or a prompt"
            )
        for key in sorted(self.model_fields_set - _AGENT_KEYS[self.form] - {self.form}):
            if getattr(self, key) is None:
                continue
            if key in _AGENT_KEYS:
                yield f'{self.at(key)}: the agent has both "{self.form}" and "{key}"; keep one'
            else:
                fix = "move it to a variant" if key.startswith("system_prompt") else "remove it"
                yield f'{self.at(key)}: "{key}" has no effect on this form of agent ({self.form}); {fix}'
        yield from super().finish()
