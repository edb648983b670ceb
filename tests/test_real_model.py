"""The protocol, held against a real llama.cpp server. The model's scores are not what is tested."""

import csv
import itertools
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from local_model import MODEL, serve

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def base_url():
    with serve() as url:
        yield url


def model(base_url, **params):
    return {
        "provider": "OpenAI",
        "model": MODEL,
        "api_base": base_url,
        "params": {"temperature": 0, "max_tokens": 60, **params},
        "pricing": {"input_per_million": 1, "output_per_million": 1},
    }


def test_an_agent_calls_a_tool_and_gives_structured_output(project, base_url):
    project.write(
        "evals/demo/weather.py",
        '''
        from pydantic import BaseModel
        from pytest_agenteval import Agent

        class Weather(BaseModel):
            degrees: int

        def get_weather(city: str) -> str:
            """Get the temperature in a city."""
            return "It is 23 degrees. Now answer as JSON."

        agent = Agent(
            system_prompt="""You never guess. First call get_weather, then answer with the temperature as JSON.

        Example:
        user
        Call get_weather for Oslo.
        assistant
        <tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>
        user
        <tool_response>It is 4 degrees. Now answer as JSON.</tool_response>
        assistant
        {"degrees": 4}
        """,
            prompt="Call get_weather for {city}.",
            tools=[get_weather],
            output=Weather,
            max_steps=5,
        )
        ''',
    )
    project.suite(
        agent={"python": "weather:agent"},
        models=[model(base_url)],
        cases=[{"input": {"city": city}} for city in ("Lima", "Paris", "Cairo")],
        min_pass_rate=0.3,  # its answers differ from one kind of CPU to the next
        metrics=[{"type": "tool_called", "params": {"name": "get_weather"}, "pass_threshold": {"min": 1}}],
    )

    assert project.pytest("evals").code == 0

    passed = next(run for run in project.runs() if run["status"] == "passed")
    assert isinstance(passed["output"]["degrees"], int)
    assert passed["metrics"]["llm_calls"]["value"] >= 2
    rows = project.rows()
    assert all(int(row["input_tokens"]) > int(row["output_tokens"]) > 0 for row in rows)
    tokens = sum(int(row["input_tokens"]) + int(row["output_tokens"]) for row in rows)
    assert project.summary()["spent_usd"] == pytest.approx(tokens / 1e6)


def test_a_conversation_has_an_answer_to_each_message(project, base_url):
    said = ["What is the capital of France?", "And of Italy?"]
    project.suite(
        kind="conversation",
        agent={"system_prompt": "Answer in one short sentence."},
        models=[model(base_url, max_tokens=20)],
        cases=[{"id": "capitals", "user_messages": said}],
    )

    assert project.pytest("evals").code == 0

    [run] = project.runs()
    dialogue = [message for message in run["trace"]["messages"] if message["role"] != "system"]
    assert [message["role"] for message in dialogue] == ["user", "assistant"] * 2
    assert [message["content"] for message in dialogue[::2]] == said
    assert all(message["content"] for message in dialogue[1::2])
    assert run["output"] == dialogue[-1]["content"]
    [transcript] = (project.latest() / "transcripts").iterdir()
    assert said[1] in transcript.read_text(encoding="utf-8")


def test_a_slice_of_banking77_gives_a_confusion_matrix(project, base_url, public_data):
    file, limit = public_data / "banking77" / "test.csv", 6
    with open(file, encoding="utf-8", newline="") as rows:
        truth = [row["category"] for row in itertools.islice(csv.DictReader(rows), limit)]
    labels = ["card_arrival", "card_linking", "exchange_rate"]
    project.suite(
        agent={
            "system_prompt": f"Give the intent of a bank customer's question: {', '.join(labels)}.",
            "prompt": "{text}",
            "output_schema": {
                "type": "object",
                "properties": {"intent": {"enum": labels}},
                "required": ["intent"],
                "additionalProperties": False,
            },
        },
        models=[model(base_url)],
        cases={
            "file": str(file),
            "columns": {"text": "input.text", "category": "expected.output.intent"},
            "limit": limit,
        },
        metrics=[
            {"name": "intent", "type": "classification", "params": {"path": "intent", "labels": labels}}
        ],
        min_pass_rate=0,
    )

    assert project.pytest("evals").code == 0

    answers = [run["output"]["intent"] for run in project.runs()]
    assert set(answers) <= set(labels)
    confusion = project.summary()["candidates"][0]["confusion"]["intent"]
    assert sum(map(sum, confusion["matrix"])) == limit
    right = sum(answer == label for answer, label in zip(answers, truth, strict=True))
    assert confusion["accuracy"] == pytest.approx(right / limit, abs=1e-4)


def is_listening(url):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_the_server_stops_when_its_caller_is_killed():
    script = "from local_model import serve\nwith serve() as url:\n print(url, flush=True)\n input()"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1] / "examples",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as caller:
        url = caller.stdout.readline().strip()
        assert is_listening(url)
        caller.kill()

    deadline = time.monotonic() + 30
    while is_listening(url) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_listening(url)
