"""The plain data that passes between the parts, and between processes: plans, runs and traces."""

import dataclasses
import datetime
import decimal
import enum
import functools
import math
from collections import deque
from collections.abc import KeysView, Mapping, ValuesView
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from pytest_agenteval import jsonbytes
from pytest_agenteval.redaction import may_hold_secret, redact_data

FORMAT_VERSION = 1
MAX_DEPTH = 100

Status = Literal["passed", "failed", "error", "not_run"]
Role = Literal["agent", "judge", "user"]
Value = bool | int | float | str
Message = dict[str, Any]  # in OpenAI's chat format


class Key(NamedTuple):
    """Which run this is. `repeat` counts from 1."""

    case_id: str
    candidate: str
    repeat: int


@dataclass(slots=True)
class Case:
    id: str
    input: Any = field(default_factory=dict)
    expected: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    tags: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Usage:
    """`input_tokens` includes the cached and cache-write ones, and `output_tokens` the reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # the part of cache_write_tokens that is kept for an hour
    reasoning_tokens: int = 0
    service_tier: str | None = None


@dataclass(slots=True, kw_only=True)
class Step:
    """Something that happened `at` seconds into the run."""

    at: float = 0.0
    duration_s: float = 0.0


@dataclass(slots=True, kw_only=True)
class ModelCall(Step):
    kind: Literal["model"] = "model"
    role: Role = "agent"
    model: str
    request: dict[str, Any] = field(default_factory=dict)  # in OpenAI's chat format
    reply: Message | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    retries: int = 0
    error: str | None = None
    lost: bool = False  # it was sent and given up, so it may have been billed
    embedding: bool = False
    replayed: bool = False
    wire: dict[str, Any] | None = None  # the reply as an unedited agent received it, for replay


@dataclass(slots=True, kw_only=True)
class ToolCall(Step):
    kind: Literal["tool"] = "tool"
    name: str
    args: Any = field(default_factory=dict)  # the raw text, where the model's arguments were not JSON
    result: Any = None
    error: str | None = None
    call_id: str | None = None


@dataclass(slots=True, kw_only=True)
class MockCall(Step):
    kind: Literal["mock"] = "mock"
    integration: str
    method: str
    args: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    error: str | None = None


@dataclass(slots=True, kw_only=True)
class Event(Step):
    kind: Literal["event"] = "event"
    name: str  # retry, validator_failed or stop_execution
    code: str | None = None
    message: str = ""


@dataclass(slots=True)
class Conversation:
    end: Literal["done", "gave_up", "max_turns", "error"] = "error"
    turns: int = 0
    goal: str | None = None
    persona: str | None = None
    facts: Any = None


@dataclass(slots=True)
class Trace:
    steps: list[Annotated[ModelCall | ToolCall | MockCall | Event, pydantic.Field(discriminator="kind")]] = (
        field(default_factory=list)
    )
    messages: list[Message] = field(default_factory=list)  # the whole dialogue, tool calls included
    context: list[Any] = field(default_factory=list)  # what the agent put in `run.context`
    state: dict[str, Any] | None = None  # the mocks' data after the run
    conversation: Conversation | None = None
    printed: str = ""

    def model_calls(self, role: Role | None = None) -> list[ModelCall]:
        return [step for step in self.steps if isinstance(step, ModelCall) and role in (None, step.role)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step for step in self.steps if isinstance(step, ToolCall)]

    @property
    def mock_calls(self) -> list[MockCall]:
        return [step for step in self.steps if isinstance(step, MockCall)]

    @property
    def events(self) -> list[Event]:
        return [step for step in self.steps if isinstance(step, Event)]


@dataclass(slots=True)
class Measurement:
    """One metric on one run. `passed` is None where it has no threshold, or does not apply."""

    value: Value | None = None
    passed: bool | None = None
    required: bool = True
    threshold: str | None = None  # as people read it: "≤ 12", "true"
    reason: str | None = None
    details: Any = None
    expected: Any = None
    actual: Any = None


@dataclass(slots=True)
class Failure:
    """How the agent ended, where it gave no answer."""

    code: str
    message: str = ""
    traceback: str = ""


@dataclass(slots=True)
class Fault:
    """What broke, other than the agent."""

    source: str  # provider, judge, simulated user, metric, worker, harness, …
    message: str


@dataclass(slots=True, kw_only=True)
class Run:
    """One case on one candidate, once. Metrics and reports read nothing else."""

    candidate: str
    repeat: int = 1
    status: Status = "not_run"
    output: Any = None
    metrics: dict[str, Measurement] = field(default_factory=dict)
    case: Case
    failure: Failure | None = None
    errors: list[Fault] = field(default_factory=list)
    not_run_reason: str | None = None
    duration_s: float | None = None  # the agent's own time, without waits on our limiter
    spent_usd: float = 0.0  # the known cost of all its calls: agent, judge and simulated user
    fingerprint: str = ""  # of the case's content
    unswapped: bool = False  # the candidate's model or prompt reached no call, and the agent did not read it
    unused_replies: int = 0  # in a replay, the recorded calls that the agent no longer made
    trace: Trace = field(default_factory=Trace)

    @property
    def case_id(self) -> str:
        return self.case.id

    @property
    def input(self) -> Any:
        return self.case.input

    @property
    def key(self) -> Key:
        return Key(self.case.id, self.candidate, self.repeat)


@dataclass(slots=True)
class MetricInfo:
    """What the summary must know of a metric, beyond its measurements."""

    name: str
    type: str
    description: str = ""
    aggregate: str | None = None  # None: by the kind of its values
    threshold: str | None = None
    decides: bool = False  # a miss fails the run
    direction: Literal["higher", "lower"] | None = None  # which way is better
    listed: bool = True  # False for those measured always that the suite does not name
    confusion: bool = False  # its measurements' `expected` and `actual` are labels, to be crossed
    labels: list[str] | None = None


@dataclass(slots=True)
class CandidateInfo:
    name: str
    model: str  # as `provider/model`, or "agent" for the agent's own
    variant: str
    prompt_hash: str | None = None


@dataclass(slots=True, kw_only=True)
class Plan:
    """An evaluation before its first run."""

    suite: str
    description: str = ""
    path: str = ""  # of suite.yaml, from pytest's root folder
    mode: Literal["live", "recorded", "replay", "rescore"] = "live"
    note: str | None = None
    candidates: list[CandidateInfo]
    metrics: list[MetricInfo]
    runs: list[Key]
    fingerprints: dict[str, str]  # by case id
    unselected_cases: int = 0
    setup: dict[str, str] = field(default_factory=dict)  # hashes of agent, prompts and metrics, for resuming
    min_pass_rate: float = 1.0
    budget_usd: float | None = None
    reports: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Ending:
    """How an evaluation ended."""

    status: Literal["completed", "budget_exhausted", "interrupted", "crashed"] = "completed"
    spent_usd: float = 0.0
    unpriced_calls: int = 0  # answered, but with no usage or no price: not in spent_usd
    lost_calls: int = 0  # sent, but their replies were lost: perhaps billed, and not in spent_usd
    duration_s: float = 0.0
    notes: list[str] = field(default_factory=list)


@functools.cache
def adapter(record: type[Any]) -> pydantic.TypeAdapter[Any]:
    """Turns a kind of record into plain data (`dump_python`) and back (`validate_python`)."""
    return pydantic.TypeAdapter(record)


def dump_run(run: Run) -> bytes:
    """A run as it is stored and sent: JSON, with no secret in it."""
    data = adapter(Run).dump_python(run, warnings=False)
    head = {"case_id": data["case"].pop("id"), "candidate": data.pop("candidate")}
    body = {name: data.pop(name) for name in ("repeat", "status")} | {"input": data["case"].pop("input")}
    head = {"format_version": FORMAT_VERSION} | head
    stored = _to_json(head | body | data)
    return _to_json(head | redact_data(body | data)) if may_hold_secret(stored) else stored


def load_run(stored: bytes) -> Run:
    data = jsonbytes.decode(stored)
    if data["format_version"] > FORMAT_VERSION:
        raise ValueError(f"it has format {data['format_version']}; upgrade pytest-agenteval to read it")
    data["case"] |= {"id": data["case_id"], "input": data["input"]}
    run: Run = adapter(Run).validate_python(data)
    return run


def _to_json(data: Any) -> bytes:
    try:
        return jsonbytes.encode(data)
    except (TypeError, ValueError):
        return jsonbytes.encode(plain(data, depth=2 * MAX_DEPTH))


def plain(value: Any, depth: int = MAX_DEPTH, parents: tuple[int, ...] = ()) -> Any:
    """A copy of any Python value as JSON-like data. Users' objects pass through here on their way in."""
    match value:
        case enum.Enum():
            return plain(value.value, depth, parents)
        case float() if not math.isfinite(value):
            return str(value)
        case None | bool() | int() | float() | str():
            return value
        case decimal.Decimal() if value.is_finite() and decimal.Decimal(repr(float(value))) == value:
            return float(value) if value.as_tuple().exponent else int(value)
        case bytes() | bytearray():
            return value.decode("utf-8", "backslashreplace")
        case datetime.date() | datetime.time():
            return value.isoformat()
    if id(value) in parents:
        return "<cycle>"
    if depth == 0:
        return "<nested too deeply>"
    inner = functools.partial(plain, depth=depth - 1, parents=(*parents, id(value)))
    match value:
        case Mapping():
            return {str(inner(key)): inner(item) for key, item in value.items()}
        case list() | tuple() | deque() | KeysView() | ValuesView():
            return [inner(item) for item in value]
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)
        case pydantic.BaseModel():
            try:
                return inner(value.model_dump(warnings=False))
            except ValueError:  # it holds a cycle
                return inner(dict(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: inner(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if hasattr(type(value), "tolist"):  # numpy's arrays and scalars
        return inner(value.tolist())
    return str(value)
