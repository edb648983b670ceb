"""Agents and a metric that each put one kind of load on pytest-agenteval."""

import os
import random

from pytest_agenteval import Run, RunContext, metric

dice = random.Random(os.environ.get("SEED"))


async def trivial(number: int) -> str:
    return f"answer {number}"


async def noisy(number: int) -> str:
    return "answer" if dice.random() < 0.7 else "no idea"


async def large_trace(number: int, run: RunContext) -> str:
    run.context.append(dice.randbytes(500_000).hex())
    return f"answer {number}"


@metric
def cpu_bound(run: Run) -> bool:
    return sum(n * n % 7 for n in range(1_000_000)) > 0
