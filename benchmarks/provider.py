"""A stand-in model provider on loopback, in a process of its own, that counts what it answers.

It speaks OpenAI's chat format and Anthropic's. It shares the machine with the tool under test, so it reads
no JSON: a few searches in a request's bytes tell the case and how far that case has come.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
SKU = re.compile(rb"SKU-\d+")
JUDGE = re.compile(rb'"model": ?"(gpt-4\.1-mini|claude-sonnet)')
VERDICT_TOOL = re.compile(rb'"(final_result|json_tool_call)"')  # how some clients ask for structured output
QUESTION, TOOL_RESULT = b"Question about", b"Found for"
REFUSAL = {"error": {"type": "rate_limit_error", "code": "rate_limit_exceeded", "message": "Rate limit"}}


@dataclass(frozen=True)
class Settings:
    latency_s: float = 0
    capacity: int | None = None  # a request past this many in flight gets a 429
    tool_calls_per_turn: int = 2
    calls_per_case: int = 4
    verdict: str = '{"reason": "It gives both.", "score": 1}'


@dataclass
class Count:
    answered: int = 0
    refused: int = 0
    most_in_flight: int = 0
    whole_cases: int = 0  # cases for which every step was answered, the judge's too
    first_request_at: float | None = None  # by time.monotonic, which all processes share


class Provider:
    """Runs the stand-in for a `with` block, then has its `count`. It ends when its input closes."""

    def __init__(self, settings: Settings):
        command = [sys.executable, __file__, json.dumps(asdict(settings))]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        url = f"http://127.0.0.1:{int(self.process.stdout.readline())}"
        self.env = {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "sk-stand-in-openai",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "sk-stand-in-anthropic",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        self.count = Count(**json.loads(self.process.communicate()[0]))


def openai_reply(model: str, text: str, tool: str | None, call_id: str) -> dict:
    message = {"role": "assistant", "content": text}
    if tool:
        call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": text}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def anthropic_reply(model: str, text: str, tool: str | None, call_id: str) -> dict:
    block = {"type": "text", "text": text}
    if tool:
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": json.loads(text)}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block],
        "stop_reason": "tool_use" if tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }


def response(status: str, body: dict, headers: str = "") -> bytes:
    text = json.dumps(body)
    headers += f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n{text}".encode()


class StandIn:
    def __init__(self, settings: Settings):
        self.settings = settings
        self.count = Count()
        self.in_flight = 0
        self.steps: dict[str, set[int | str]] = defaultdict(set)

    def receive(self, head: bytes, body: bytes, transport: asyncio.Transport) -> None:
        self.count.first_request_at = self.count.first_request_at or time.monotonic()
        if not SKU.search(body):
            transport.write(response("400 Bad Request", {"error": {"message": "This is not the job."}}))
        elif self.in_flight == self.settings.capacity:
            self.count.refused += 1
            transport.write(response("429 Too Many Requests", REFUSAL, "Retry-After: 1\r\n"))
        else:
            self.in_flight += 1
            self.count.most_in_flight = max(self.count.most_in_flight, self.in_flight)
            asyncio.get_running_loop().call_later(self.settings.latency_s, self.answer, head, body, transport)

    def answer(self, head: bytes, body: bytes, transport: asyncio.Transport) -> None:
        self.in_flight -= 1
        self.count.answered += 1
        sku = SKU.search(body)[0].decode()
        step, text, tool = self.next_step(sku, body)
        self.steps[sku].add(step)
        if b" /v1/messages" in head:
            reply, agent, judge = anthropic_reply, "claude-haiku-4-5", "claude-sonnet-4-5"
        else:
            reply, agent, judge = openai_reply, "gpt-4o-mini", "gpt-4.1-mini"
        model = judge if step == "judge" else agent
        transport.write(response("200 OK", reply(model, text, tool, f"call_{self.count.answered}")))

    def next_step(self, sku: str, body: bytes) -> tuple[int | str, str, str | None]:
        """The step's name, the reply's text, and the tool to call with that text as its arguments."""
        if JUDGE.search(body):
            tool = VERDICT_TOOL.search(body)
            return "judge", self.settings.verdict, tool[1].decode() if tool else None
        questions, results = body.count(QUESTION), body.count(TOOL_RESULT)
        if results < questions * self.settings.tool_calls_per_turn:
            arguments = {"sku": sku, "field": ("price", "stock")[results % 2]}
            return questions + results, json.dumps(arguments), "look_up"
        return questions + results, f"{sku} costs 12 EUR and is in stock.", None


class Connection(asyncio.Protocol):
    def __init__(self, stand_in: StandIn):
        self.stand_in = stand_in
        self.unread = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.unread += data
        head, complete, body = self.unread.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if complete and len(body) >= (int(length[1]) if length else 0):
            self.unread = b""
            self.stand_in.receive(head, body, self.transport)


async def serve(settings: Settings) -> None:
    stand_in = StandIn(settings)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(stand_in), "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    stand_in.count.whole_cases = sum(len(each) == settings.calls_per_case for each in stand_in.steps.values())
    print(json.dumps(asdict(stand_in.count)), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(Settings(**json.loads(sys.argv[1]))))
