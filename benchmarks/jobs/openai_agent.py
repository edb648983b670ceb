"""An agent on OpenAI's SDK that knows of no evaluation tool."""

import json

from openai import AsyncOpenAI
from shop import SYSTEM_PROMPT, TOOL, look_up

client = AsyncOpenAI()


async def answer(question: str) -> dict:
    messages = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": question}]
    tool_calls = 0
    while True:
        reply = await client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=[TOOL])
        message = reply.choices[0].message
        if not message.tool_calls:
            return {"text": message.content, "tool_calls": tool_calls}
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            tool_calls += 1
            result = await look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
