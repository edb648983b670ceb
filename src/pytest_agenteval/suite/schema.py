"""The keys of suite.yaml and of a case."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from pytest_agenteval.errors import Where
from pytest_agenteval.records import Case

REPORTS = ("markdown", "html", "csv", "transcripts")


class Spec(BaseModel):
    """A mapping in a user's file, which remembers where it stood."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    _where: Where = PrivateAttr(Where(Path("suite.yaml")))

    def at(self, *keys: str | int) -> Where:
        """Where this mapping stands, or the value at `keys` inside it, as deep as that is known."""
        return self._where


class Pricing(Spec):
    input_per_million: float
    output_per_million: float
    cached_input_per_million: float | None = None


class Model(Spec):
    """Also written `Provider:model` or `provider/model`. `provider` is in lower case once loaded."""

    provider: str
    model: str
    label: str = ""  # the model's name, when left out
    params: dict[str, Any] = {}
    api_base: str | None = None  # may hold ${VAR}, read at call time
    api_key_env: str | None = None
    max_concurrent: int | None = None
    timeout_s: float = 600  # for one request, which is then sent again
    pricing: Pricing | None = None


class Variant(Spec):
    name: str
    system_prompt: str | None = None  # holds the file's text once loaded
    system_prompt_file: str | None = None
    replaces: str | None = None
    agent_config: dict[str, Any] = {}


class Threshold(Spec):
    min: float | None = None
    max: float | None = None
    equals: bool | int | float | str | None = None
    in_: list[bool | int | float | str] | None = Field(None, alias="in")


class MetricSpec(Spec):
    type: str
    name: str = ""  # the type (for `my.module:name`, its last part), when left out
    description: str = ""
    params: dict[str, Any] = {}
    pass_threshold: Threshold | None = None
    required: bool = True
    aggregate: Literal["mean", "rate", "sum", "min", "max", "p50", "p95", "distribution"] | None = None


class Raises(Spec):
    error: str = "RuntimeError"
    message: str = ""


class Rule(Spec):
    """One way for a mock or a declared tool to answer. `model_fields_set` tells `returns: null` from none."""

    when: dict[str, Any] = {}
    returns: Any = None
    sequence: list[Any] | None = None
    raises: Raises | None = None
    latency_ms: float = 0


class MockConfig(Spec):
    data: dict[str, Any] = {}  # holds the files' content once loaded
    strict: bool = False
    behaviour: dict[str, list[Rule]] = {}  # a single rule is a list of one once loaded


class IntegrationSpec(Spec):
    name: str = ""  # the class's name, when left out
    interface: str | None = None
    class_: str | None = Field(None, alias="class")
    patch: str | None = None
    config: MockConfig = Field(default_factory=MockConfig)


class McpServer(Spec):
    command: list[str] | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    env: dict[str, str] = {}


class ToolSpec(Spec):
    """An MCP server's tools, or one tool answered from YAML."""

    mcp: McpServer | None = None
    name: str | None = None
    description: str = ""
    parameters: dict[str, Any] | None = None
    behaviour: list[Rule] = []


class HttpSpec(Spec):
    url: str
    headers: dict[str, str] = {}
    body: Any = None
    output: str | None = None


class AgentSpec(Spec):
    """One form of agent, named by `form`, and the keys that go with it."""

    python: str | None = None
    id: int | str | None = None
    type: str | None = None
    http: HttpSpec | None = None
    command: list[str] | None = None
    recorded: str | None = None
    config: dict[str, Any] = {}
    swap: list[str] | None = None

    system_prompt: str | None = None  # holds the file's text once loaded
    system_prompt_file: str | None = None
    prompt: str | None = None
    tools: list[str | ToolSpec] = []
    validators: list[str] = []
    output_schema: dict[str, Any] | str | None = None  # a JSON Schema, its file, or "module:Type"
    max_retries: int = 3
    max_steps: int = 50
    stop_execution: bool = False

    @property
    def form(self) -> str:
        forms = ("python", "id", "type", "http", "command", "recorded")
        return next((form for form in forms if getattr(self, form) is not None), "declared")


class SimulatedUser(Spec):
    goal: str | None = None
    persona: str | None = None
    facts: Any = None
    max_turns: int = 10
    class_: str | None = Field(None, alias="class")
    params: dict[str, Any] = {}


class SuiteSpec(Spec):
    name: str = ""  # the folder's, when left out
    description: str = ""
    agent: AgentSpec
    kind: Literal["execution", "conversation"] = "execution"
    models: list[Model] = []
    variants: list[Variant] = []
    judge: Model | None = None
    user_model: Model | None = None
    cases: Any
    metrics: list[MetricSpec] = []
    integrations: list[IntegrationSpec] = []
    allow_network: bool | list[str] = False
    fixtures: list[str] = []
    repeats: int = 1
    min_pass_rate: float = 1.0
    budget_usd: float | None = None
    parallel: int | None = None
    timeout_s: float = 300
    reports: list[str] = list(REPORTS)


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
