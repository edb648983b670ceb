"""The limiter finds a provider's capacity, and loses no run."""

import asyncio
import math
import time

import pytest
from standin import ECHO_AGENT, PRICED, numbered_cases, refusal


@pytest.mark.parametrize("workers", [0, 2])
def test_a_limit_on_concurrency(project, provider, workers):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(400), timeout_s=20)
    accepted = []

    async def answer(request):
        if len(accepted) >= 20:
            return refusal(429, retry_after="1")
        accepted.append(request)
        await asyncio.sleep(0.2)
        accepted.remove(request)
        return "ok"

    provider.answer = answer
    assert project.pytest("-n", workers).code == 0
    assert len(provider.billed) == 400
    assert len(provider.requests) < 400 + 160  # one burst of refusals, then a few probes


@pytest.mark.parametrize(("unit", "allowance"), [("requests", 40), ("tokens", 8_000)])
def test_a_limit_on_a_rate(project, provider, unit, allowance):
    """A provider's minute, shortened to two seconds. The waits outlast the runs' time-out, which leaves them out."""
    cases = [{"id": f"c{n}", "input": {"text": "word " * (20 + n % 7 * 40)}} for n in range(150)]
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=cases, timeout_s=4)
    used = {}

    def answer(request):
        window, into = divmod(time.monotonic(), 2)
        size = 1 if unit == "requests" else len(request.text) // 4
        if used.get(window, 0) + size > allowance:
            return refusal(
                429, f"Rate limit reached for {unit} per min", retry_after=str(math.ceil(2 - into))
            )
        used[window] = used.get(window, 0) + size
        return "ok"

    provider.answer, provider.latency_s = answer, 0.02
    assert project.pytest().code == 0
    assert len(provider.billed) == 150
    assert len(provider.requests) < 2 * 150


def test_a_local_server_that_queues_causes_no_time_outs(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(60), timeout_s=3)
    one_slot = asyncio.Lock()

    async def answer(request):
        async with one_slot:
            await asyncio.sleep(0.1)
        return "ok"

    provider.answer = answer
    assert project.pytest().code == 0
    assert len(provider.requests) == 60


def test_max_concurrent_holds_across_workers(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED | {"max_concurrent": 3}], cases=numbered_cases(30))
    provider.latency_s = 0.05
    assert project.pytest("-n", 2).code == 0
    assert provider.peak == 3
