"""Times this process's CPU over many calls through OpenAI's SDK: as a script, or as a captured agent."""

import asyncio
import sys
import time
from pathlib import Path

from openai_agent import answer
from shop import question


async def probe(questions: int) -> str:
    await answer(question(0))  # the first call pays for imports
    started = time.process_time()
    for number in range(questions):
        await answer(question(number))
    Path("cpu_s.txt").write_text(str(time.process_time() - started))
    return "answer"


if __name__ == "__main__":
    asyncio.run(probe(int(sys.argv[1])))
