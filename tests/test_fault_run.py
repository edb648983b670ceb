"""10,000 runs against a provider that fails one call in five, with a worker killed midway."""

import random
from collections import Counter

import pytest
from standin import ECHO_AGENT, PRICED, billed_usd, refusal

RUNS, CALL_USD = 10_000, 20e-6


def test_every_run_and_every_cent_is_accounted_for(project, provider):
    project.write(
        "conftest.py",
        """
        import os, signal

        def pytest_runtest_setup(item):
            if item.name.startswith("c5000[") and not os.path.exists("killed"):
                open("killed", "w").close()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        """,
    )
    project.write("evals/demo/cases.csv", "id,input.text\n" + "".join(f"c{n},q{n}\n" for n in range(RUNS)))
    model = PRICED | {"timeout_s": 2, "params": {"max_tokens": 100}}
    project.suite(agent=ECHO_AGENT, models=[model], cases="cases.csv", budget_usd=5, min_pass_rate=0.98)
    chance = random.Random(7)

    async def answer(request):
        if chance.random() >= 0.2:
            return request.body["messages"][-1]["content"]
        fault = chance.choice([429, 503, "dropped", "stall", "half"])
        if isinstance(fault, int):
            return refusal(fault)
        provider.bill(request, "paid for, but never seen")
        return await provider.break_off(request, fault)

    provider.answer = answer
    result = project.pytest("-n", 2, "-q", timeout=800)
    assert "node down" in result.out
    assert result.code == 0
    runs, summary = project.runs(), project.summary()
    assert sorted(run["case_id"] for run in runs) == sorted(f"c{n}" for n in range(RUNS))
    assert len(project.rows()) == RUNS
    statuses = Counter(run["status"] for run in runs)
    assert statuses.keys() <= {"passed", "error"}
    assert statuses["error"] <= 105  # those in flight on the worker, and the rare call that fails seven times
    assert all(run["output"] == run["input"]["text"] for run in runs if run["status"] == "passed")
    unseen = round((billed_usd(provider) - summary["spent_usd"]) / CALL_USD)
    assert 0 < unseen <= summary["lost_calls"]
    assert unseen == pytest.approx(summary["lost_calls"], abs=100)
