"""How each tool is given the job, how it is started, and where it says how many cases passed."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import ours
from environments import programs
from jobs.shop import EXPECTED, RUBRIC, SYSTEM_PROMPT, TOOL, question
from provider import Settings
from workloads import Workload


@dataclass(frozen=True)
class Tool:
    label: str
    environment: str
    prepare: Callable[[Path, Workload], list]  # writes the job into a folder, and gives the command
    passed: Callable[[Path], int]
    verdict: str = Settings.verdict  # a pass, as this tool's judge wants to hear it
    env: dict[str, str] = field(default_factory=dict)


def prepare_ours(models: dict, folder: Path, workload: Workload) -> list:
    ours.write_job(folder, workload, models)
    return [*ours.PYTEST, *([f"--eval-parallel={workload.parallel}"] if workload.parallel else [])]


def passed_ours(folder: Path) -> int:
    return ours.read_candidate(folder)["passed"]


def prepare_script(environment: str, script: str, folder: Path, workload: Workload) -> list:
    for name in ("shop.py", "openai_agent.py", script):
        shutil.copy(ours.JOBS / name, folder)
    job = asdict(workload) | {"questions": [question(n) for n in range(workload.cases)]}
    (folder / "job.json").write_text(json.dumps(job))
    return [programs(environment) / "python", script]


def passed_script(folder: Path) -> int:
    return int((folder / "passed.txt").read_text())


def prepare_promptfoo(folder: Path, workload: Workload) -> list:
    shutil.copy(ours.JOBS / "promptfoo_agent.mjs", folder)
    retries = {"maxRetries": workload.retries} if workload.retries else {}
    agent = {"systemPrompt": SYSTEM_PROMPT, "tool": TOOL, **retries}
    config = {
        "prompts": ["{{question}}"],
        "providers": [{"id": "file://promptfoo_agent.mjs", "config": agent}],
        "defaultTest": {
            "options": {"provider": {"id": "openai:chat:gpt-4.1-mini", "config": retries}},
            "assert": [
                {"type": "javascript", "value": "context.providerResponse.metadata.toolCalls === 2"},
                {"type": "contains", "value": EXPECTED},
                {"type": "llm-rubric", "value": RUBRIC},
            ],
        },
        "tests": [{"vars": {"question": question(n)}} for n in range(workload.cases)],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    options = ["--no-cache", "--no-table", "--no-progress-bar", "--no-share", "--output", "results.jsonl"]
    if workload.parallel:
        options += ["--max-concurrency", str(workload.parallel)]
    return [programs("promptfoo") / "node", programs("promptfoo") / "promptfoo", "eval", *options]


def passed_promptfoo(folder: Path) -> int:
    results = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return sum(each["success"] and len(each["gradingResult"]["componentResults"]) == 3 for each in results)


def scripted(label: str, environment: str, script: str, **rest) -> Tool:
    return Tool(label, environment, partial(prepare_script, environment, script), passed_script, **rest)


PASS = '{"reason": "It gives both.", "pass": true, "score": 1}'
TOOLS = {
    "agenteval": Tool("pytest-agenteval", "agenteval", partial(prepare_ours, ours.DIRECT), passed_ours),
    "agenteval-litellm": Tool(
        "pytest-agenteval, through litellm",
        "agenteval",
        partial(prepare_ours, ours.THROUGH_LITELLM),
        passed_ours,
    ),
    "promptfoo": Tool(
        "promptfoo",
        "promptfoo",
        prepare_promptfoo,
        passed_promptfoo,
        verdict=PASS,
        env={
            f"PROMPTFOO_DISABLE_{what}": "1"
            for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG")
        },
    ),
    "deepeval": scripted(
        "DeepEval",
        "deepeval",
        "with_deepeval.py",
        env={
            "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
            "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
            "DEEPEVAL_DISABLE_DOTENV": "1",
        },
    ),
    "pydantic-evals": scripted("pydantic-evals", "pydantic-evals", "with_pydantic_evals.py", verdict=PASS),
    "inspect": scripted("Inspect", "inspect", "with_inspect.py", verdict="It gives both.\n\nGRADE: C"),
    "floor": scripted("bare aiohttp", "floor", "with_aiohttp.py"),
}
