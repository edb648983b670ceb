"""Prints the CPU that capture adds to a call of AsyncOpenAI. In tests/: `python -m frameworks.overhead`."""

import tempfile
from pathlib import Path

from project import Project
from standin import Provider, Reply

AGENT = """
import asyncio, statistics, time
from openai import AsyncOpenAI
from pytest_agenteval.capture.hooks import model_traffic

client = AsyncOpenAI()
MESSAGES = [{"role": "system", "content": "word " * 200}, {"role": "user", "content": "word " * 50}]
CALLS = 50

async def ask(count):
    for _ in range(count):
        await client.chat.completions.create(model="gpt-4o", messages=MESSAGES)

async def cpu_ms(in_flight, captured):
    model_traffic.set(not captured)
    started = time.process_time()
    await asyncio.gather(*(ask(CALLS // in_flight) for _ in range(in_flight)))
    return (time.process_time() - started) / CALLS * 1000

async def answer(in_flight: int):
    pairs = [(await cpu_ms(in_flight, False), await cpu_ms(in_flight, True)) for _ in range(21)][1:]
    bare, added = (statistics.median(each) for each in zip(*((a, b - a) for a, b in pairs)))
    return f"{in_flight} in flight: {bare:.2f} ms of CPU a call, and capture adds {added:.2f} ms"
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project, provider = Project(Path(folder)), Provider()
        provider.answer = lambda request: Reply("word " * 50)
        project.env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"}
        project.write("evals/demo/agent.py", AGENT)
        cases = [{"input": {"in_flight": count}} for count in (1, 10)]
        project.suite(agent={"python": "agent:answer"}, cases=cases, parallel=1, budget_usd=1000)
        project.pytest("evals", "-q")
        print(*(run["output"] for run in project.runs()), sep="\n")
