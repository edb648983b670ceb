"""Times this process's CPU over many calls through OpenAI's SDK, with capture off and on in turn."""

import time

from openai_agent import answer
from shop import question

from pytest_agenteval.capture.hooks import model_traffic


async def cpu_s(questions: int, captured: bool) -> float:
    model_traffic.set(not captured)
    started = time.process_time()
    for number in range(questions):
        await answer(question(number))
    return time.process_time() - started


async def probe(rounds: int, questions: int) -> list[tuple[float, float]]:
    return [(await cpu_s(questions, False), await cpu_s(questions, True)) for _ in range(rounds)]
