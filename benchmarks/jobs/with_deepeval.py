"""The job in DeepEval, which scores outputs that are already made: the agent runs first."""

import asyncio
import json
import os
from pathlib import Path

import openai
import openai_agent
from deepeval import evaluate
from deepeval.config.settings import get_settings
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig, ErrorConfig
from deepeval.metrics import GEval, PatternMatchMetric, ToolCorrectnessMetric
from deepeval.models import OpenAIModel
from deepeval.test_case import LLMTestCase, SingleTurnParams, ToolCall
from shop import EXPECTED, RUBRIC

job = json.loads(Path("job.json").read_text())
concurrency = AsyncConfig(max_concurrent=job["parallel"]) if job["parallel"] else AsyncConfig()
if job["retries"]:
    openai_agent.client.max_retries = job["retries"]
    with get_settings().edit(persist=False) as editing:
        editing.s.DEEPEVAL_SDK_RETRY_PROVIDERS = ["openai"]


async def make_case(question: str, slots: asyncio.Semaphore) -> LLMTestCase | None:
    try:
        async with slots:
            output = await openai_agent.answer(question)
    except openai.RateLimitError:
        return None
    return LLMTestCase(
        input=question,
        actual_output=output["text"],
        tools_called=[ToolCall(name="look_up")] * output["tool_calls"],
        expected_tools=[ToolCall(name="look_up")] * 2,
    )


async def make_cases() -> list[LLMTestCase]:
    slots = asyncio.Semaphore(concurrency.max_concurrent)
    cases = await asyncio.gather(*(make_case(question, slots) for question in job["questions"]))
    return [case for case in cases if case]


judge = OpenAIModel(
    model="gpt-4.1-mini",
    base_url=os.environ["OPENAI_BASE_URL"],
    async_http_client=openai.DefaultAsyncHttpxClient(),  # or it builds a connection pool for each call
    max_retries=job["retries"] or 0,
)
metrics = [
    ToolCorrectnessMetric(should_exact_match=True, model=judge),
    PatternMatchMetric(pattern=f".*{EXPECTED}.*"),
    GEval(
        name="complete",
        evaluation_steps=[RUBRIC],  # with criteria in their place, a further call would write the steps
        evaluation_params=[SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT],
        strict_mode=True,
        model=judge,
    ),
]
evaluation = evaluate(
    asyncio.run(make_cases()),
    metrics,
    async_config=concurrency,
    cache_config=CacheConfig(write_cache=False, use_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
    error_config=ErrorConfig(ignore_errors=True),
)
passed = sum(result.success and len(result.metrics_data) == 3 for result in evaluation.test_results)
Path("passed.txt").write_text(str(passed))
