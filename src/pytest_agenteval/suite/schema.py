"""The keys of suite.yaml and of a case. Their descriptions reach editors and error messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationInfo

from pytest_agenteval.errors import Where, did_you_mean
from pytest_agenteval.records import Case
from pytest_agenteval.suite.files import ENDINGS, read_data, read_text
from pytest_agenteval.suite.spec import Spec, problems_of, shown
from pytest_agenteval.suite.text import beside

REPORTS = ("markdown", "html", "csv", "transcripts")
# summary.json is always written, so its names choose nothing.
_REPORT_NAMES = {name: name for name in REPORTS} | {
    **dict.fromkeys(["md", "report.md"], "markdown"),
    "report.html": "html",
    **dict.fromkeys(["results.csv", "comparison.csv", "cases.csv", "metrics.csv", "confusion.csv"], "csv"),
    **dict.fromkeys(["json", "summary", "summary.json"], ""),
}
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


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) or value is None else [value]


def _unique(what: str, key: str) -> AfterValidator:
    def check(specs: list[Spec], info: ValidationInfo) -> list[Spec]:
        seen: dict[str, Spec] = {}
        for spec in specs:
            name = getattr(spec, key, "")
            if name and seen.setdefault(name, spec) is not spec:
                problems_of(info).append(
                    f'{spec.at(key)}: a second {what} has the {key} "{name}" '
                    f"(the first is at {seen[name].at(key)}); give each its own {key}"
                )
        return specs

    return AfterValidator(check)


def _exactly_one(spec: Spec, what: str, *keys: str) -> Iterator[str]:
    given = [key for key in keys if getattr(spec, key) is not None]
    if len(given) != 1:
        yield f"{spec.at()}: {what} needs exactly one of {' and '.join(keys)}; it has {len(given)}"


class Pricing(Spec):
    """What a model costs, where litellm's table is wrong or silent."""

    input_per_million: float = Field(ge=0, description="USD for a million input tokens.")
    output_per_million: float = Field(ge=0, description="USD for a million output tokens.")
    cached_input_per_million: float | None = Field(
        None, ge=0, description="USD for a million input tokens read from the cache."
    )


class Model(Spec):
    """A model. Also written `Provider:model` or `provider/model`."""

    provider: str = Field(min_length=1, description="Any provider that litellm knows, such as OpenAI.")
    model: str = Field(min_length=1, description="The model's name at that provider.")
    label: str = Field("", description="Its name in reports; the model's name by default.")
    params: dict[str, Any] = Field({}, description="Sent with each request, such as temperature.")
    api_base: str | None = Field(None, description="The endpoint's URL; ${VAR} reads the environment.")
    api_key_env: str | None = Field(None, description="The environment variable that holds the key.")
    max_concurrent: int | None = Field(None, ge=1, description="The most requests in flight at once.")
    timeout_s: float = Field(600, gt=0, description="Seconds for one request, which is then sent again.")
    pricing: Pricing | None = Field(None, description="Prices that override litellm's table.")

    def model_post_init(self, context: Any) -> None:
        if hasattr(self, "model"):
            self.provider = self.provider.lower()
            self.label = self.label or self.model

    def finish(self) -> Iterator[str]:
        if "api_key" in self.params:
            yield (
                f"{self.at('params', 'api_key')}: an api_key does not belong in a suite; put it in an "
                "environment variable, and name that with api_key_env"
            )
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            yield (
                f"{self.at('api_key_env')}: api_key_env is not a variable's name; write only the name, "
                "as in api_key_env: MY_API_KEY"
            )


def model_keys(value: Any) -> Any:
    """`Provider:model` as a mapping. The first `:` or `/` ends the provider, as the model may hold both."""
    if not isinstance(value, str):
        return value
    if not (parts := re.fullmatch(r"([^:/\s]+)\s*[:/]\s*(\S.*)", value.strip())):
        raise ValueError(f"the model {shown(value)} names no provider; write it as in OpenAI:gpt-4o-mini")
    return {"provider": parts[1], "model": parts[2]}


ModelOrText = Annotated[Model, BeforeValidator(model_keys, json_schema_input_type=Model | str)]


class Prompted(Spec):
    system_prompt: str | None = Field(None, description="The system prompt.")  # or its file's text
    system_prompt_file: str | None = Field(None, description="A text file that holds the system prompt.")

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
        None, min_length=1, description="The part of the agent's own system prompt to replace."
    )
    agent_config: dict[str, Any] = Field({}, description="Merged over the agent's config.")

    def finish(self) -> Iterator[str]:
        yield from super().finish()
        if self.replaces is not None and self.system_prompt is None:
            yield f"{self.at('replaces')}: nothing replaces this text; add system_prompt or system_prompt_file"


class Threshold(Spec):
    """What a metric's value must meet."""

    min: float | None = Field(None, description="The lowest value that passes.")
    max: float | None = Field(None, description="The highest value that passes.")
    equals: bool | int | float | str | None = Field(None, description="The one value that passes.")
    in_: list[bool | int | float | str] | None = Field(
        None, alias="in", min_length=1, description="The values that pass."
    )

    def finish(self) -> Iterator[str]:
        if all(value is None for _, value in self):
            yield f"{self.at()}: pass_threshold is empty; give it min, max, equals or in, or remove it"
        if self.min is not None and self.max is not None and self.min > self.max:
            yield f"{self.at()}: min {self.min:g} is above max {self.max:g}, so nothing can pass; swap them"


class MetricSpec(Spec):
    """Something to measure on each run."""

    type: str = Field(min_length=1, description="A name from `agenteval metrics`, or module:function.")
    name: str = Field("", description="Its name in reports; the type by default.")
    description: str = Field("", description="Shown in reports.")
    params: dict[str, Any] = Field({}, description="The metric's own settings.")
    pass_threshold: Threshold | None = Field(None, description="What must hold, as in {min: 0.8}.")
    required: bool = Field(True, description="With false, a miss is only a warning.")
    aggregate: Literal["mean", "rate", "sum", "min", "max", "p50", "p95", "distribution"] | None = Field(
        None, description="How the runs' values become one figure."
    )

    def model_post_init(self, context: Any) -> None:
        self.name = self.name or getattr(self, "type", "").rpartition(":")[2]


class Raises(Spec):
    """An exception for a mock to raise."""

    error: str = Field("RuntimeError", description="A built-in exception, or module:Class.")
    message: str = Field("", description="The exception's text.")


class Rule(Spec):
    """One way for a mock or a declared tool to answer."""

    when: dict[str, Any] = Field({}, description="The arguments that a call must have.")
    # `model_fields_set` tells `returns: null` from none.
    returns: Any = Field(None, description="The answer; {n} counts calls, and {name} is an argument.")
    sequence: list[Any] | None = Field(None, min_length=1, description="Answers in turn; the last repeats.")
    raises: Raises | None = Field(None, description="An exception, as in {error: TimeoutError}.")
    latency_ms: float = Field(0, ge=0, description="Milliseconds to wait before answering.")

    def finish(self) -> Iterator[str]:
        if len(answers := sorted(self.model_fields_set & {"returns", "sequence", "raises"})) > 1:
            yield f"{self.at()}: this rule has both {' and '.join(answers)}; keep one"


Rules = Annotated[list[Rule], BeforeValidator(_listed, json_schema_input_type=list[Rule] | Rule)]


class MockConfig(Spec):
    """A mock's data and answers."""

    data: dict[str, Any] = Field({}, description="Named data, each inline or a file's path.")
    strict: bool = Field(False, description="With true, a call that no rule answers raises.")
    behaviour: dict[str, Rules] = Field({}, description="For each method, a rule or a list of rules.")
    _files: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def files(self) -> dict[str, Path]:
        """Where the entries of `data` that came from files were read."""
        return self._files

    def finish(self) -> Iterator[str]:
        for name, value in self.data.items():
            if isinstance(value, str) and value.lower().endswith(ENDINGS) and "://" not in value:
                self._files[name] = beside(self.at(), value)
                self.data[name] = read_data(self._files[name], self.at("data", name))
        return iter(())


class IntegrationSpec(Spec):
    """A mock of something that the agent calls."""

    name: str = Field("", description="Its name in traces and cases; the class's name by default.")
    interface: str | None = Field(None, description="The class to imitate, as module:Class.")
    class_: str | None = Field(None, alias="class", description="Your own mock, as module:Class.")
    patch: str | None = Field(None, description="The attribute to replace, as module:name.")
    config: MockConfig = Field(default_factory=MockConfig, description="Its data and answers.")

    def model_post_init(self, context: Any) -> None:
        self.name = self.name or self.class_name

    @property
    def class_name(self) -> str:
        return re.split("[:.]", self.interface or self.class_ or "")[-1]


class McpServer(Spec):
    """An MCP server whose tools the agent gets."""

    command: list[str] | None = Field(None, min_length=1, description="The program and its arguments.")
    url: str | None = Field(None, description="The address of a running server.")
    headers: dict[str, str] = Field({}, description="Sent to the url; ${VAR} reads the environment.")
    env: dict[str, str] = Field({}, description="Environment variables for the command.")
    shared: bool | None = Field(
        None, description="Whether all runs use one connection; by default, if every tool is read-only."
    )

    def finish(self) -> Iterator[str]:
        return _exactly_one(self, "an MCP server", "command", "url")


class ToolSpec(Spec):
    """An MCP server's tools, or one tool answered from YAML."""

    mcp: McpServer | None = Field(None, description="An MCP server, by command or url.")
    name: str | None = Field(None, description="The tool's name.")
    description: str = Field("", description="What the model is told of the tool.")
    parameters: dict[str, Any] | None = Field(None, description="A JSON Schema of its arguments.")
    behaviour: Rules = Field([], description="A rule, or a list of rules, that answers it.")

    def finish(self) -> Iterator[str]:
        yield from _exactly_one(self, "a tool", "mcp", "name")
        for key in sorted(self.model_fields_set - {"mcp", "name"}) if self.mcp else ():
            yield f'{self.at(key)}: "{key}" does not go with mcp, whose server describes its tools; remove it'


class HttpSpec(Spec):
    """An agent behind a URL."""

    url: str = Field(min_length=1, description="Where to POST; ${VAR} reads the environment.")
    headers: dict[str, str] = Field({}, description="Request headers; ${VAR} reads the environment.")
    body: Any = Field(None, description="The JSON to send; the case's input by default.")
    output: str | None = Field(None, description="The path of the answer in the reply.")


class AgentSpec(Prompted):
    """The agent under test: one form, and the keys that go with it."""

    python: str | None = Field(None, description="A function or an Agent, as module:name.")
    id: int | str | None = Field(None, description="A registered agent, with its real integrations.")
    type: str | None = Field(None, description="A registered agent, with the suite's mocks.")
    http: HttpSpec | None = Field(None, description="An agent behind a URL, as in {url: ...}.")
    command: list[str] | None = Field(None, min_length=1, description="A program and its arguments.")
    recorded: str | None = Field(None, description="A JSONL file of runs made elsewhere.")
    config: dict[str, Any] = Field({}, description="Settings that the agent finds in run.config.")
    swap: Annotated[list[str] | None, BeforeValidator(_listed)] = Field(
        None, description="Swap only the agent's calls to these models."
    )

    prompt: str | None = Field(None, description="The first message; {name} is a field of the input.")
    model: ModelOrText | None = Field(None, description="The model to use when the suite lists none.")
    tools: list[str | ToolSpec] = Field([], description="Each module:function, or a mapping.")
    validators: list[str] = Field([], description="Checks of the output, each module:function.")
    output_schema: dict[str, Any] | str | None = Field(
        None, description="A JSON Schema, its file, or module:Type."
    )
    max_retries: int = Field(3, ge=0, description="Further attempts after a rejected output.")
    max_steps: int = Field(50, ge=1, description="The most model calls in a run.")
    stop_execution: bool = Field(False, description="With true, the model gets a tool to give up with.")

    @property
    def form(self) -> str:
        return next((form for form in _AGENT_KEYS if getattr(self, form, None) is not None), "declared")

    def finish(self) -> Iterator[str]:
        if self.form == "declared" and not self.model_fields_set & _DECLARED:
            yield f"{self.at()}: the agent names nothing to run; give it {', '.join(list(_AGENT_KEYS)[:-1])} or a prompt"
        for key in sorted(self.model_fields_set - _AGENT_KEYS[self.form] - {self.form}):
            if getattr(self, key) is None:
                continue
            if key in _AGENT_KEYS:
                yield f'{self.at(key)}: the agent has both "{self.form}" and "{key}"; keep one'
            else:
                fix = "move it to a variant" if key.startswith("system_prompt") else "remove it"
                yield f'{self.at(key)}: "{key}" has no effect on a {self.form} agent; {fix}'
        yield from super().finish()


class SimulatedUser(Spec):
    """Who talks to the agent: a model with a goal, or your own class."""

    goal: str | None = Field(None, description="What the user wants.")
    persona: str | None = Field(None, description="How the user behaves.")
    facts: Any = Field(None, description="All that the user knows.")
    max_turns: int = Field(10, ge=1, description="The most messages that the user sends.")
    class_: str | None = Field(None, alias="class", description="A scripted user, as module:Class.")
    params: dict[str, Any] = Field({}, description="Arguments for that class.")


Metrics = Annotated[list[MetricSpec], _unique("metric", "name")]
Integrations = Annotated[list[IntegrationSpec], _unique("integration", "name")]
Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]


class CaseFile(Spec):
    """A case file that needs more than its name."""

    file: str = Field(description="The file, or a folder of such files.")
    columns: dict[str, str] = Field({}, description="For each column or key, the case's field to fill.")
    limit: int | None = Field(None, ge=1, description="Read only this many cases.")
    encoding: str = Field("utf-8", description="Such as cp1252 or utf-16.")
    sheet: str | None = Field(None, description="The sheet to read from a workbook.")


class CaseKeys(Spec):
    """One input, with what a right result looks like."""

    id: str | None = Field(None, description="Unique in the suite; <file stem>-<row> by default.")
    description: str = Field("", description="Shown in reports.")
    tags: Texts = Field([], description="Names to select cases by.")
    files: Texts = Field([], description="Files to attach to the first message.")
    input: Any = Field({}, description="The agent's arguments by name, or a single value.")
    expected: Any = Field({}, description="What metrics compare with; free in form.")
    extra: dict[str, Any] = Field({}, description="Anything else, for your own metrics.")
    metrics: Metrics = Field([], description="Added for this case, or replacing the suite's by name.")
    integrations: Integrations = Field([], description="Added for this case, or merged over the suite's.")
    user_messages: Texts = Field([], description="What the user says, in order.")
    simulated_user: SimulatedUser | None = Field(None, description="A user played by a model or a class.")


def report_names(names: list[str]) -> list[str]:
    """The members of REPORTS that these names or file names mean. Raises ValueError."""
    words = [word.lower() for name in names for word in name.replace(",", " ").split()]
    if unknown := [word for word in words if word not in _REPORT_NAMES]:
        raise ValueError(f'unknown report "{unknown[0]}"{did_you_mean(unknown[0], [*REPORTS, "json"])}')
    return [report for report in REPORTS if report in map(_REPORT_NAMES.get, words)]


def _default_first(variants: list[Variant]) -> list[Variant]:
    named = {getattr(variant, "name", ""): variant for variant in variants}
    return [named.pop("default", None) or Variant(name="default"), *named.values()]


class SuiteSpec(Spec):
    """One agent, its cases and what to measure."""

    name: str = Field("", description="Its name in reports; the folder's by default.")
    description: str = Field("", description="Shown in reports.")
    agent: AgentSpec = Field(description="The agent under test, as in {python: module:function}.")
    kind: Literal["execution", "conversation"] = Field(
        "execution", description="Whether a run is one answer or a dialogue."
    )
    models: Annotated[
        list[ModelOrText],
        BeforeValidator(_listed, json_schema_input_type=list[ModelOrText] | ModelOrText),
        _unique("model", "label"),
    ] = Field([], description="The models to compare; the agent's own by default.")
    variants: Annotated[list[Variant], _unique("variant", "name"), AfterValidator(_default_first)] = Field(
        [], validate_default=True, description="Prompts or configurations to compare with the default."
    )
    judge: ModelOrText | None = Field(None, description="The model that grades.")
    user_model: ModelOrText | None = Field(None, description="The model that plays the user.")
    cases: Any = Field(description="A file, a folder, inline cases, or a list of those.")
    metrics: Metrics = Field([], description="What to measure, each as in {type: field_match}.")
    integrations: Integrations = Field([], description="Mocks of what the agent calls.")
    allow_network: bool | list[str] = Field(
        False, description="Hosts that a mocked agent may reach, or true."
    )
    fixtures: Texts = Field([], description="The pytest fixtures to set up, found in run.fixtures.")
    repeats: int = Field(1, ge=1, description="Runs of each case on each candidate.")
    min_pass_rate: float = Field(1.0, ge=0, le=1, description="The share that must pass: 0.8 means 80%.")
    budget_usd: float | None = Field(None, ge=0, description="A hard cap on spending in USD, as in 0.50.")
    parallel: int | None = Field(None, ge=1, description="The most runs in flight at once.")
    timeout_s: float = Field(300, gt=0, description="Seconds that one run may take.")
    reports: Annotated[Texts, AfterValidator(report_names)] = Field(
        list(REPORTS), description="The files to write: markdown, html, csv, transcripts."
    )


@dataclass(slots=True, kw_only=True)
class CaseSpec(Case):
    """A case as its file gives it."""

    where: Where
    files: list[Path] = field(default_factory=list)
    metrics: list[MetricSpec] = field(default_factory=list)
    integrations: list[IntegrationSpec] = field(default_factory=list)
    user_messages: list[str] = field(default_factory=list)
    simulated_user: SimulatedUser | None = None


@dataclass(frozen=True)
class Suite:
    path: Path
    spec: SuiteSpec
    cases: list[CaseSpec]


@dataclass(frozen=True)
class Candidate:
    """One model with one variant. With no model, the agent's own runs."""

    model: Model | None
    variant: Variant

    @property
    def name(self) -> str:
        return f"{self.model.label if self.model else 'agent'}/{self.variant.name}"


def json_schema() -> dict[str, Any]:
    """The JSON Schema of suite.yaml, for editors."""

    class Editor(SuiteSpec):
        """A suite of pytest-agenteval: one agent, its cases and what to measure."""

        cases: str | CaseFile | CaseKeys | list[str | CaseFile | CaseKeys] = Field(
            description=SuiteSpec.model_fields["cases"].description
        )

    schema = Editor.model_json_schema() | {"title": "suite.yaml"}
    schema["$defs"]["CaseKeys"]["properties"]["id"]["anyOf"].append({"type": "number"})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
