"""The keys of suite.yaml and of a case. Their descriptions reach editors and error messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from pytest_agenteval.errors import Where, did_you_mean
from pytest_agenteval.records import Case
from pytest_agenteval.suite.agent_spec import AgentSpec, HttpSpec, McpServer, ToolSpec, Variant
from pytest_agenteval.suite.limits import MAX_REPEATS
from pytest_agenteval.suite.mock_spec import IntegrationSpec, MockConfig, Raises, Rule
from pytest_agenteval.suite.model_spec import Model, ModelOrText, Pricing, model_keys
from pytest_agenteval.suite.spec import Spec, listed, problems_of

__all__ = [
    "REPORTS",
    "AgentSpec",
    "Candidate",
    "CaseFile",
    "CaseKeys",
    "CaseSpec",
    "HttpSpec",
    "IntegrationSpec",
    "McpServer",
    "MetricSpec",
    "MockConfig",
    "Model",
    "Pricing",
    "Raises",
    "Rule",
    "SimulatedUser",
    "Spec",
    "Suite",
    "SuiteSpec",
    "Threshold",
    "ToolSpec",
    "Variant",
    "json_schema",
    "model_keys",
    "report_names",
]

REPORTS = ("markdown", "html", "csv", "transcripts")
# summary.json is always written, so its names choose nothing.
_REPORT_NAMES = {name: name for name in REPORTS} | {
    **dict.fromkeys(["md", "report.md"], "markdown"),
    "report.html": "html",
    **dict.fromkeys(["results.csv", "comparison.csv", "cases.csv", "metrics.csv", "confusion.csv"], "csv"),
    **dict.fromkeys(["json", "summary", "summary.json"], ""),
}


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


class Threshold(Spec):
    """What a metric's value must meet."""

    min: float | None = Field(default=None, description="The lowest value that passes.")
    max: float | None = Field(default=None, description="The highest value that passes.")
    equals: bool | int | float | str | None = Field(default=None, description="The one value that passes.")
    in_: list[bool | int | float | str] | None = Field(
        default=None, alias="in", min_length=1, description="The values that pass."
    )

    def finish(self) -> Iterator[str]:
        if all(value is None for _, value in self):
            yield f"{self.at()}: pass_threshold is empty; give it min, max, equals or in, or remove it"
        if self.min is not None and self.max is not None and self.min > self.max:
            yield f"{self.at()}: min {self.min:g} is above max {self.max:g}, so nothing can pass; swap them"


class MetricSpec(Spec):
    """Something to measure on each run."""

    type: str = Field(min_length=1, description="A name from `agenteval metrics`, or module:function.")
    name: str = Field(default="", description="Its name in reports; the type by default.")
    description: str = Field(default="", description="Shown in reports.")
    params: dict[str, Any] = Field(default={}, description="The metric's own settings.")
    pass_threshold: Threshold | None = Field(default=None, description="What must hold, as in {min: 0.8}.")
    required: bool = Field(default=True, description="With false, a miss is only a warning.")
    aggregate: Literal["mean", "rate", "sum", "min", "max", "p50", "p95", "distribution"] | None = Field(
        default=None, description="How the runs' values become one figure."
    )

    def model_post_init(self, context: Any) -> None:
        self.name = self.name or getattr(self, "type", "").rpartition(":")[2]


class SimulatedUser(Spec):
    """Who talks to the agent: a model with a goal, or your own class."""

    goal: str | None = Field(default=None, description="What the user wants.")
    persona: str | None = Field(default=None, description="How the user behaves.")
    facts: Any = Field(default=None, description="All that the user knows.")
    max_turns: int = Field(default=10, ge=1, description="The most messages that the user sends.")
    class_: str | None = Field(default=None, alias="class", description="A scripted user, as module:Class.")
    params: dict[str, Any] = Field(default={}, description="Arguments for that class.")


Metrics = Annotated[list[MetricSpec], _unique("metric", "name")]
Integrations = Annotated[list[IntegrationSpec], _unique("integration", "name")]
Texts = Annotated[list[str], BeforeValidator(listed, json_schema_input_type=list[str] | str)]


class CaseFile(Spec):
    """A case file that needs more than its name."""

    file: str = Field(description="The file, or a folder of such files.")
    columns: dict[str, str] = Field(
        default={}, description="For each column or key, the case's field to fill."
    )
    limit: int | None = Field(default=None, ge=1, description="Read only this many cases.")
    encoding: str = Field(default="utf-8", description="Such as cp1252 or utf-16.")
    sheet: str | None = Field(default=None, description="The sheet to read from a workbook.")


class CaseKeys(Spec):
    """One input, with what a right result looks like."""

    id: str | None = Field(default=None, description="Unique in the suite; <file stem>-<row> by default.")
    description: str = Field(default="", description="Shown in reports.")
    tags: Texts = Field(default=[], description="Names to select cases by.")
    files: Texts = Field(default=[], description="Files to attach to the first message.")
    input: Any = Field(default={}, description="The agent's arguments by name, or a single value.")
    expected: Any = Field(default={}, description="What metrics compare with; free in form.")
    extra: dict[str, Any] = Field(default={}, description="Anything else, for your own metrics.")
    metrics: Metrics = Field(default=[], description="Added for this case, or replacing the suite's by name.")
    integrations: Integrations = Field(
        default=[], description="Added for this case, or merged over the suite's."
    )
    user_messages: Texts = Field(default=[], description="What the user says, in order.")
    simulated_user: SimulatedUser | None = Field(
        default=None, description="A user played by a model or a class."
    )


def report_names(names: list[str]) -> list[str]:
    """The members of REPORTS that these names or file names mean. Raises ValueError."""
    words = [word.lower() for name in names for word in name.replace(",", " ").split()]
    if unknown := [word for word in words if word not in _REPORT_NAMES]:
        raise ValueError(f'unknown report "{unknown[0]}"{did_you_mean(unknown[0], [*REPORTS, "json"])}')
    return [report for report in REPORTS if report in map(_REPORT_NAMES.get, words)]


def _default_first(variants: list[Variant]) -> list[Variant]:
    named = {getattr(variant, "name", ""): variant for variant in variants}
    return [named.pop("default", Variant(name="default")), *named.values()]


class SuiteSpec(Spec):
    """One agent, its cases and what to measure."""

    name: str = Field(default="", description="Its name in reports; the folder's by default.")
    description: str = Field(default="", description="Shown in reports.")
    agent: AgentSpec = Field(description="The agent under test, as in {python: module:function}.")
    kind: Literal["execution", "conversation"] = Field(
        default="execution", description="Whether a run is one answer or a dialogue."
    )
    models: Annotated[
        list[ModelOrText],
        BeforeValidator(listed, json_schema_input_type=list[ModelOrText] | ModelOrText),
        _unique("model", "label"),
    ] = Field(default=[], description="The models to compare; the agent's own by default.")
    variants: Annotated[list[Variant], _unique("variant", "name"), AfterValidator(_default_first)] = Field(
        default=[],
        validate_default=True,
        description="Prompts or configurations to compare with the default.",
    )
    judge: ModelOrText | None = Field(default=None, description="The model that grades.")
    user_model: ModelOrText | None = Field(default=None, description="The model that plays the user.")
    cases: Any = Field(description="A file, a folder, inline cases, or a list of those.")
    metrics: Metrics = Field(default=[], description="What to measure, each as in {type: field_match}.")
    integrations: Integrations = Field(default=[], description="Mocks of what the agent calls.")
    allow_network: bool | list[str] = Field(
        default=False, description="Hosts that a mocked agent may reach, or true."
    )
    fixtures: Texts = Field(default=[], description="The pytest fixtures to set up, found in run.fixtures.")
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS, description="Runs of each case on each candidate.")
    min_pass_rate: float = Field(
        default=1.0, ge=0, le=1, description="The share that must pass: 0.8 means 80%."
    )
    budget_usd: float | None = Field(
        default=None, ge=0, description="A hard cap on spending in USD, as in 0.50."
    )
    parallel: int | None = Field(default=None, ge=1, description="The most runs in flight at once.")
    timeout_s: float = Field(default=300, gt=0, description="Seconds that one run may take.")
    reports: Annotated[Texts, AfterValidator(report_names)] = Field(
        default=list(REPORTS), description="The files to write: markdown, html, csv, transcripts."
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

    schema: dict[str, Any] = Editor.model_json_schema() | {"title": "suite.yaml"}
    schema["$defs"]["CaseKeys"]["properties"]["id"]["anyOf"].append({"type": "number"})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
