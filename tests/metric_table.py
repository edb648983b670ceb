"""Runs a table of cases, each with a metric of its own, as one suite."""

from dataclasses import dataclass, field
from typing import Any

AGENT = """
from pytest_agenteval import AgentFailure

async def agent(run, say=None, fail=None, context=()):
    run.context.extend(context)
    if fail:
        raise AgentFailure(fail, "it went wrong")
    return say
"""
ECHO = {"python": "agent:agent"}


@dataclass
class Row:
    """A case, and what must come of its metric. `says` is part of the reason."""

    type: str
    params: dict
    input: Any
    value: Any
    status: str
    says: str = ""
    expected: dict = field(default_factory=dict)
    threshold: dict | None = None

    def case(self, id):
        metric = {"type": self.type, "name": id, "params": self.params, "pass_threshold": self.threshold}
        return {"id": id, "input": self.input, "expected": self.expected, "metrics": [metric]}

    def holds_for(self, run):
        measured = run["metrics"][run["case_id"]]
        return (
            (measured["value"], run["status"]) == (self.value, self.status)
            and isinstance(measured["value"], bool) == isinstance(self.value, bool)
            and self.says in (measured["reason"] or "")
        )


def check_rows(project, rows, agent=ECHO, **keys):
    """Evaluate, and assert that every row holds. Returns the stored runs by the rows' names."""
    project.write("evals/demo/agent.py", AGENT)
    project.suite(agent=agent, cases=[row.case(id) for id, row in rows.items()], **keys)
    outcome = project.pytest("evals", "--eval-reports", "csv", "-q", "--tb=no")
    assert outcome.code != 2, outcome.out
    runs = project.by_case()
    wrong = [
        f"{id}: {runs[id]['status']} {runs[id]['metrics'].get(id)} {runs[id]['errors']}"
        for id, row in rows.items()
        if id not in runs[id]["metrics"] or not row.holds_for(runs[id])
    ]
    assert not wrong, "\n".join(wrong)
    return runs
