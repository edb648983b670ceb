"""Our side of the job: writes its suite, and reads back what pytest made of it."""

import json
import shutil
from pathlib import Path

from environments import programs
from jobs.shop import EXPECTED, RUBRIC, question
from measure import Incomplete
from workloads import Workload

JOBS = Path(__file__).resolve().parent / "jobs"
SUITE = Path("evals/shop")
PYTEST = [programs("agenteval") / "pytest", "evals/"]
DIRECT = {"models": ["OpenAI:gpt-4o-mini"], "judge": "OpenAI:gpt-4.1-mini"}
THROUGH_LITELLM = {"models": ["Anthropic:claude-haiku-4-5"], "judge": "Anthropic:claude-sonnet-4-5"}


def write_suite(folder: Path, suite: dict, cases: list[dict]) -> None:
    (folder / SUITE).mkdir(parents=True)
    for name in ("shop.py", "openai_agent.py", "with_agenteval.py", "scale_agents.py", "capture_probe.py"):
        shutil.copy(JOBS / name, folder / SUITE)
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / SUITE / "suite.yaml").write_text(json.dumps(suite | {"cases": "cases.jsonl"}, indent=2))
    (folder / SUITE / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def write_job(folder: Path, workload: Workload, models: dict) -> None:
    count = {"equals": workload.turns * workload.tool_calls_per_turn}
    metrics = [
        {"type": "tool_called", "params": {"name": "look_up"}, "pass_threshold": count},
        {"type": "contains", "params": {"value": EXPECTED}},
        {
            "type": "llm_judge",
            "params": {"criteria": [{"name": "complete", "description": RUBRIC}]},
            "pass_threshold": {"min": 1},
        },
    ]
    suite = {"agent": {"python": "with_agenteval:assistant"}, **models, "metrics": metrics}
    cases = [{"id": f"case-{n:06}", "input": {"question": question(n)}} for n in range(workload.cases)]
    if workload.same_agent:
        suite["agent"] = {"python": "openai_agent:answer"}
        del suite["models"]
    if workload.turns > 1:
        lookup = {"returns": "Found for {sku}: its {field} is 12"}
        suite |= {
            "kind": "conversation",
            "agent": {"python": "with_agenteval:chat_assistant"},
            "integrations": [
                {"interface": "with_agenteval:Catalogue", "config": {"behaviour": {"find": lookup}}}
            ],
        }
        metrics.append({"type": "mock_called", "params": {"method": "find"}, "pass_threshold": count})
        cases = [
            {"id": case["id"], "user_messages": [case["input"]["question"]] * workload.turns}
            for case in cases
        ]
    write_suite(folder, suite, cases)


def latest(folder: Path) -> Path:
    return (folder / SUITE / "results" / "latest").resolve()


def read_candidate(folder: Path) -> dict:
    """The only candidate's summary, once it is sure that no report or trace was left out."""
    results = latest(folder)
    for name in ("summary.json", "report.md", "report.html", "results.csv", "metrics.csv", "cases.csv"):
        if not (results / name).exists():
            raise Incomplete(f"wrote no {name}")
    summary = json.loads((results / "summary.json").read_text())
    traces = sum(1 for _ in results.glob("runs/*.json"))
    if traces != summary["planned_runs"]:
        raise Incomplete(f"wrote {traces} traces of {summary['planned_runs']}")
    return summary["candidates"][0]
