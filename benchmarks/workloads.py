"""The workloads: how many cases, how slow and how strict the provider, how many at a time."""

import math
from dataclasses import dataclass

PYTHON_PEERS = ("deepeval", "pydantic-evals", "inspect")
PEERS = ("promptfoo", *PYTHON_PEERS)
EVERYONE = ("agenteval", "agenteval-litellm", *PEERS, "floor")


@dataclass(frozen=True)
class Workload:
    description: str
    cases: int
    latency_s: float = 0
    parallel: int | None = None  # None leaves each tool its own default
    capacity: int | None = None
    retries: int | None = None  # for the peers; None leaves each its own default
    turns: int = 1
    tool_calls_per_turn: int = 2
    same_agent: bool = False  # everyone runs jobs/openai_agent.py
    tools: tuple[str, ...] = EVERYONE

    @property
    def title(self) -> str:
        return f"{self.cases:,} {self.description}"

    @property
    def calls_per_case(self) -> int:
        """In each turn a model call for each tool call, and one to answer; then the judge."""
        return self.turns * (self.tool_calls_per_turn + 1) + 1

    @property
    def waiting_s(self) -> float:
        """The time that the provider's latency alone takes."""
        case_s = self.calls_per_case * self.latency_s
        rounds = math.ceil(self.cases / (self.parallel or self.cases))
        return case_s * max(rounds, self.cases / (self.capacity or self.cases))


RATE_LIMITED = {"cases": 200, "latency_s": 0.2, "parallel": 100, "capacity": 20}
WORKLOADS = {
    "one": Workload("case, no latency", cases=1),
    "throughput": Workload("cases, no latency, 50 at a time", cases=1000, parallel=50),
    "latency": Workload("cases, 200 ms a call, 100 at a time", cases=1000, latency_s=0.2, parallel=100),
    "defaults": Workload("cases, 500 ms a call, default concurrency", cases=100, latency_s=0.5),
    "rate-limit": Workload("cases, 200 ms a call, 100 at a time, 429 past 20 in flight", **RATE_LIMITED),
    "rate-limit-retries": Workload(
        "cases, 200 ms a call, 100 at a time, 429 past 20 in flight, peers allowed 30 retries",
        **RATE_LIMITED,
        retries=30,
        tools=("agenteval", "promptfoo", "deepeval", "pydantic-evals"),  # Inspect retries without end anyway
    ),
    "conversations": Workload(
        "five-turn conversations with mocks, 200 ms a call, 100 at a time",
        cases=1000,
        latency_s=0.2,
        parallel=100,
        turns=5,
        tool_calls_per_turn=1,
        tools=("agenteval",),
    ),
    "same-agent": Workload(
        "cases on one AsyncOpenAI agent, no latency, 50 at a time",
        cases=500,
        parallel=50,
        same_agent=True,
        tools=("agenteval", *PYTHON_PEERS, "floor"),
    ),
}
