"""The floor: the job's requests and checks with no framework, no trace and no report."""

import asyncio
import json
import os
from pathlib import Path

import aiohttp
from shop import EXPECTED, RUBRIC, SYSTEM_PROMPT, TOOL, look_up

job = json.loads(Path("job.json").read_text())
URL = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"


async def ask(session: aiohttp.ClientSession, **request) -> dict:
    async with session.post(URL, json=request) as reply:
        return (await reply.json())["choices"][0]["message"]


async def passes(session: aiohttp.ClientSession, slots: asyncio.Semaphore, question: str) -> bool:
    messages = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": question}]
    async with slots:
        while "tool_calls" in (
            said := await ask(session, model="gpt-4o-mini", messages=messages, tools=[TOOL])
        ):
            call = said["tool_calls"][0]
            result = await look_up(**json.loads(call["function"]["arguments"]))
            messages += [said, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        material = [{"role": "user", "content": f"{RUBRIC}\n{said['content']}"}]
        verdict = json.loads((await ask(session, model="gpt-4.1-mini", messages=material))["content"])
    tool_calls = sum(message["role"] == "tool" for message in messages)
    return tool_calls == 2 and EXPECTED in said["content"] and verdict["score"] == 1


async def main() -> int:
    slots = asyncio.Semaphore(
        job["capacity"] or job["parallel"] or job["cases"]
    )  # it alone knows the capacity
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return sum(await asyncio.gather(*(passes(session, slots, each) for each in job["questions"])))


Path("passed.txt").write_text(str(asyncio.run(main())))
