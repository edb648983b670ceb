"""The figures of an evaluation: the shape of summary.json, and all that a report may show of them.

Rates are fractions of 1. None means unknown or not measured, and never stands for zero.
"""

from dataclasses import dataclass, field
from typing import Literal

from pytest_agenteval.records import FORMAT_VERSION, Key, MetricInfo

OTHER = "(other)"  # the column for answers outside the labels, and for runs with no answer


@dataclass(slots=True)
class Aggregate:
    """One metric over one candidate's runs, of which `scored` had a value."""

    aggregate: str
    value: float | dict[str, int] | None  # a distribution is counts by label, commonest first
    scored: int
    missed: int = 0  # runs that missed its threshold


@dataclass(slots=True)
class LabelScores:
    precision: float | None  # None: it was never the answer
    recall: float | None  # None: it was never expected
    f1: float | None
    support: int


@dataclass(slots=True)
class Mixup:
    expected: str
    actual: str
    count: int


@dataclass(slots=True, kw_only=True)
class Confusion:
    """Rows are the expected `labels`. `columns` are the same, and then OTHER if any run needs it."""

    labels: list[str]
    matrix: list[list[int]]
    accuracy: float
    macro_f1: float
    kappa: float | None  # None: both sides gave one and the same label throughout
    columns: list[str] = field(default_factory=list)
    runs: int = 0
    by_label: dict[str, LabelScores] = field(default_factory=dict)
    most_confused: list[Mixup] = field(default_factory=list)  # the first few, commonest first


@dataclass(slots=True)
class CaseTally:
    """The repeats of one case on one candidate."""

    passed: int = 0
    failed: int = 0
    errors: int = 0
    not_run: int = 0
    fingerprint: str = ""

    @property
    def made(self) -> int:
        return self.passed + self.failed + self.errors

    @property
    def scored(self) -> int:
        return self.passed + self.failed

    @property
    def status(self) -> Literal["pass", "fail", "flaky", "error", "not_run"]:
        """Flaky is the agent's doing: it both passed and failed. An error is not."""
        if self.failed:
            return "flaky" if self.passed else "fail"
        if self.errors:
            return "error"
        return "pass" if self.passed else "not_run"


@dataclass(slots=True, kw_only=True)
class CandidateSummary:
    name: str
    model: str = ""
    variant: str = ""
    prompt_hash: str | None = None
    passed: int
    failed: int
    errors: int
    not_run: int
    pass_rate: float | None
    pass_rate_interval: tuple[float, float] | None = None
    first_attempt_pass_rate: float | None = None
    flaky_rate: float | None = None  # None without repeats
    pass_all_k: dict[str, float] = field(default_factory=dict)
    pass_any_k: dict[str, float] = field(default_factory=dict)
    cost_usd: float | None = None  # the agent's own calls in all its runs; None unless all of it is known
    cost_per_run_usd: float | None = None  # over the runs whose cost is known
    spent_usd: float | None = None  # with judge and simulated user, as far as known
    metrics: dict[str, Aggregate] = field(default_factory=dict)
    confusion: dict[str, Confusion] = field(default_factory=dict)
    cases: dict[str, CaseTally]

    @property
    def made(self) -> int:
        return self.passed + self.failed + self.errors

    @property
    def scored(self) -> int:
        return self.passed + self.failed


@dataclass(slots=True, kw_only=True)
class Group:
    """Runs that went wrong in the same way. A run that missed two thresholds is in two groups."""

    title: str  # "searches missed ≤ 12", "the agent ended with timeout", "provider: 401 …"
    metric: str | None = None  # the one whose threshold was missed
    required: bool = True  # False: the miss is only a warning
    count: int = 0
    by_candidate: dict[str, int] = field(default_factory=dict)
    example: str = ""  # what happened in the first of them, on one line
    runs: list[Key] = field(default_factory=list)  # the first few


@dataclass(slots=True, kw_only=True)
class Ranking:
    """The candidate with the highest pass rate against the next. `best` is set only if it stands apart."""

    best: str | None
    first: str
    second: str
    p_value: float | None
    text: str  # all of this as a sentence


@dataclass(slots=True)
class MetricChange:
    aggregate: str
    before: float | dict[str, int] | None
    after: float | dict[str, int] | None
    change: Literal["better", "worse", "same"] | None  # None: no direction, or not like with like


@dataclass(slots=True, kw_only=True)
class CandidateDiff:
    """`before` and `after` are the pass rates of the paired cases, without their error runs."""

    name: str
    baseline_name: str = ""
    before: float | None
    after: float | None
    regressed: list[str]
    improved: list[str]
    p_value: float | None  # after Holm's correction; None where there is no test
    verdict: Literal["worse", "better", "inconclusive"] | None
    text: str = ""  # what the verdict means here, as a sentence or two
    method: Literal["exact", "normal"] | None = None
    detectable_drop: float | None = None  # the smallest that would have been called worse; None: none would
    paired: int = 0
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # the same id with other content
    unscored: list[str] = field(default_factory=list)  # only errors or unmade runs on one side
    errors_before: int = 0
    errors_after: int = 0
    metrics: dict[str, MetricChange] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Diff:
    id: str  # the baseline's
    note: str | None = None
    candidates: list[CandidateDiff]
    added: list[str] = field(default_factory=list)  # candidates with no partner in the baseline
    removed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Summary:
    format_version: int = FORMAT_VERSION
    suite: str
    id: str
    note: str | None = None
    status: Literal["completed", "budget_exhausted", "interrupted", "crashed"]
    verdict: Literal["pass", "fail"] | None = None
    reason: str = ""  # for the verdict, or for there being none
    exit_code: int = 0
    planned_runs: int
    spent_usd: float | None = None  # None: calls were made, and none had a known cost
    budget_usd: float | None = None
    unpriced_calls: int = 0
    unselected_cases: int = 0
    lost_calls: int = 0
    min_pass_rate: float = 1.0
    description: str = ""
    path: str = ""
    mode: Literal["live", "recorded", "replay", "rescore"] = "live"
    duration_s: float | None = None
    warnings: list[str] = field(default_factory=list)  # whole sentences; every report shows all of them
    metrics: list[MetricInfo] = field(default_factory=list)
    ranking: Ranking | None = None
    failures: list[Group] = field(default_factory=list)  # the largest first
    errors: list[Group] = field(default_factory=list)
    unmade: list[Group] = field(default_factory=list)
    baseline: Diff | None = None
    candidates: list[CandidateSummary]


@dataclass(slots=True, kw_only=True)
class HistoryEntry:
    """A line of history.jsonl: one candidate in one evaluation."""

    id: str
    suite: str = ""
    candidate: str
    model: str = ""
    git_commit: str | None = None
    note: str | None = None
    prompt_hash: str | None = None
    mode: str = "live"
    status: str = "completed"
    verdict: str | None = None
    runs: int = 0  # made
    errors: int = 0
    pass_rate: float | None = None
    pass_rate_interval: tuple[float, float] | None = None
    cost_usd: float | None = None  # all that its runs spent; None unless all of it is known
