"""The budget holds, by the provider's own count of what it billed."""

import asyncio
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin import ECHO_AGENT, PRICED, Reply, billed_usd, numbered_cases

from pytest_agenteval.errors import Refused
from pytest_agenteval.llm.budget import Budget

DEAREST_CALL = (100 + 2 * 10_000) / 1e6
TOOL = {"name": "look", "description": "Look.", "behaviour": {"returns": "seen"}}


def costly(request):
    """Three calls a run. A case's calls have 1,000 to 10,000 output tokens: $0.033 a run on average."""
    tokens = (100, random.Random(re.search(r"question \d+", request.text)[0]).randint(1_000, 10_000))
    return Reply("ok", tokens=tokens) if request.step == 2 else Reply(calls=[("look", {})], tokens=tokens)


@pytest.mark.parametrize(
    ("parallel", "workers", "max_tokens"),
    [(1, 0, 10_000), (100, 0, 10_000), (1000, 0, 10_000), (100, 0, None), (1, 4, 10_000), (100, 4, 10_000),
     (1000, 4, 10_000), (100, "socket", 10_000)],
)  # fmt: skip
def test_spending_stops_at_the_budget_and_goes_to_runs_that_finish(
    project, provider, socket_worker, parallel, workers, max_tokens
):
    budget = 0.7  # about 21 runs
    model = PRICED | {"params": {"max_tokens": max_tokens} if max_tokens else {}}
    project.suite(
        agent=ECHO_AGENT | {"tools": [TOOL]},
        models=[model | {"label": "a"}, model | {"label": "b"}],
        cases=numbered_cases(max(parallel // 2, 40)),
        budget_usd=budget,
    )
    provider.answer, provider.latency_s = costly, 0.01
    spread = (
        ["--dist", "load", "--tx", socket_worker(), "--tx", "popen"]
        if workers == "socket"
        else ["-n", workers]
    )
    assert project.pytest("--parallel", parallel, *spread).code == 3
    billed, summary = billed_usd(provider), project.summary()
    assert 0.8 * budget <= billed <= budget + DEAREST_CALL
    assert summary["spent_usd"] == pytest.approx(billed)
    assert sum(run["spent_usd"] for run in project.runs() if run["status"] == "passed") >= 0.8 * billed
    a, b = (
        {run["case_id"] for run in project.runs() if run["status"] == "passed" and run["candidate"][0] == x}
        for x in "ab"
    )
    assert len(a ^ b) <= 4
    assert {run["status"] for run in project.runs()} <= {"passed", "not_run"}


def test_an_ample_budget_does_not_hold_runs_back(project, provider):
    project.suite(
        agent=ECHO_AGENT,
        models=[PRICED | {"params": {"max_tokens": 100}}],
        cases=numbered_cases(100),
        budget_usd=1,
    )
    provider.answer = provider.once_in_flight(100, lambda request: "ok")
    assert project.pytest().code == 0
    assert provider.peak == 100


def test_a_budget_that_just_suffices_finishes_and_says_what_slowed_it(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(10), budget_usd=10 * 20e-6)
    result = project.pytest()
    assert result.code == 0
    assert "max_tokens" in result.out


def test_replies_without_usage_are_unknown_and_cannot_slip_past_the_budget(project, provider):
    model = PRICED | {"params": {"max_tokens": 50_000}}  # $0.10 at worst
    project.suite(agent=ECHO_AGENT, models=[model], cases=numbered_cases(50), budget_usd=0.5)
    provider.answer = lambda request: Reply("ok", tokens=None)
    assert project.pytest().code == 3
    assert len(provider.requests) == project.summary()["unpriced_calls"] == 5
    assert project.by_case()["c0"]["metrics"]["cost_usd"]["value"] is None


def test_calls_of_a_run_that_times_out_are_counted(project, provider):
    project.write(
        "evals/demo/tools.py", "import asyncio\nasync def look(n: int):\n    await asyncio.sleep(n * 1000)"
    )
    agent = ECHO_AGENT | {"tools": ["tools:look"]}
    project.suite(agent=agent, models=[PRICED], cases=numbered_cases(1), timeout_s=3)
    provider.answer = lambda request: Reply(calls=[("look", {"n": request.step})])
    assert project.pytest().code == 1
    assert project.runs()[0]["failure"]["code"] == "timeout"
    assert project.summary()["spent_usd"] == pytest.approx(2 * 20e-6)


calls = st.tuples(st.integers(1, 10), st.integers(0, 30), st.integers(0, 5), st.booleans())


@given(st.lists(st.lists(calls, min_size=1, max_size=5), min_size=1, max_size=40), st.integers(0, 400))
def test_any_mix_of_calls_passes_the_limit_by_one_call_at_most(runs, limit):
    budget, billed = Budget(limit), []

    async def run(id, planned):
        try:
            for n, (cost, margin, delay, urgent) in enumerate(planned):
                await budget.reserve(f"{id}:{n}", id, cost + margin, urgent=urgent)
                billed.append(cost)
                for _ in range(delay):
                    await asyncio.sleep(0)
                budget.settle(f"{id}:{n}", id, cost)
        except Refused:
            assert sum(billed) >= limit
        budget.end_run(id)

    async def everything():
        await asyncio.wait_for(asyncio.gather(*(run(str(n), each) for n, each in enumerate(runs))), 5)

    asyncio.run(everything())
    assert budget.spent == sum(billed)
    assert not billed or sum(billed[:-1]) < limit


def test_calls_of_a_run_that_fails_are_counted(project, provider):
    agent = ECHO_AGENT | {"tools": [{"name": "look", "behaviour": {"returns": "seen"}}], "max_steps": 2}
    project.suite(agent=agent, models=[PRICED], cases=numbered_cases(1))
    provider.answer = lambda request: Reply(calls=[("look", {})])
    assert project.pytest().code == 1
    assert project.summary()["spent_usd"] == pytest.approx(2 * 20e-6)
