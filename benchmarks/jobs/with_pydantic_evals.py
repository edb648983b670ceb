"""The job in pydantic-evals."""

import json
from dataclasses import dataclass
from pathlib import Path

import openai_agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext, LLMJudge
from shop import EXPECTED, RUBRIC

job = json.loads(Path("job.json").read_text())
if job["retries"]:
    openai_agent.client.max_retries = job["retries"]


@dataclass
class ToolsAndText(Evaluator):
    async def evaluate(self, ctx: EvaluatorContext) -> dict[str, bool]:
        return {"tools": ctx.output["tool_calls"] == 2, "text": EXPECTED in ctx.output["text"]}


judge = OpenAIChatModel("gpt-4.1-mini", provider=OpenAIProvider(openai_client=openai_agent.client))
dataset = Dataset(
    name="shop",
    cases=[Case(inputs=question) for question in job["questions"]],
    evaluators=[ToolsAndText(), LLMJudge(rubric=RUBRIC, model=judge, include_input=True)],
)
report = dataset.evaluate_sync(openai_agent.answer, max_concurrency=job["parallel"], progress=False)
passed = sum([check.value for check in case.assertions.values()] == [True] * 3 for case in report.cases)
Path("passed.txt").write_text(str(passed))
