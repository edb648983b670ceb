"""An agent behind a URL."""

import asyncio
import collections
import json
import socket

import pytest
from aiohttp import web
from frameworks.suites import steps, value
from standin import refusal

USAGE = {"input_tokens": 1000, "output_tokens": 100, "model": "gpt-4o"}  # $0.0035


@pytest.fixture
def server(project, provider):
    project.env |= {"AGENT_URL": provider.root, "AGENT_PASS": "open-sesame-123"}
    return provider


def write(project, inputs, folder="demo", http=None, **keys):
    cases = [{"id": name, "input": {"text": name, "days": 2}} for name in inputs]
    agent = {"http": {"url": "${AGENT_URL}/ask"} | (http or {})}
    project.suite(folder=folder, **{"agent": agent, "cases": cases} | keys)


def test_the_input_or_a_filled_body_is_posted_and_the_output_picked(project, server):
    server.answer = lambda request: web.json_response({"data": [request.body]})
    body = {"q": "Say {text} {{text}}", "n": "{days}", "use": ["{model}", "{system_prompt}"]}
    write(project, ["{days}"], "plain")
    variants = [{"name": "brief", "system_prompt": "Be brief."}]
    write(
        project,
        ["{days}"],
        "filled",
        {"body": body, "output": "data.0"},
        models=["OpenAI:m"],
        variants=variants,
    )
    write(project, ["a"], "deaf", models=["OpenAI:m", "OpenAI:n"])
    project.pytest("evals")
    [plain] = project.runs("plain")
    assert plain["output"] == {"data": [{"text": "{days}", "days": 2}]}
    assert [value(plain, name) for name in ("llm_calls", "tool_calls", "cost_usd")] == [None] * 3
    assert project.runs("filled")[0]["output"] == {
        "q": "Say {days} {text}",
        "n": 2,
        "use": ["m", "Be brief."],
    }
    assert [project.summary(folder)["exit_code"] for folder in ("plain", "filled", "deaf")] == [0, 0, 4]


def test_only_a_request_that_was_surely_not_taken_is_sent_again(project, server):
    tries = collections.Counter()

    async def answer(request):
        tries[text := request.body["text"]] += 1
        if text == "dropped":
            request.raw.transport.abort()
        await asyncio.sleep(100 if text == "slow" else 0)
        if text.isdigit() and tries[text] == 1:
            quoted = f"{request.headers['authorization']} {request.raw.query['code']}"
            return refusal(int(text), quoted, location=f"{server.root}/elsewhere", retry_after="0.01")
        return web.json_response({"other" if text == "no-field" else "answer": "fine"})

    server.answer = answer
    expected = dict.fromkeys(["500", "503", "dropped", "slow", "no-field"], "failed")
    expected |= {"429": "passed", "401": "error", "307": "error"}
    http = {"url": "${AGENT_URL}/ask?code=in-the-query", "headers": {"Authorization": "Bearer ${AGENT_PASS}"}}
    write(project, expected, http=http | {"output": "answer"}, timeout_s=4)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        write(project, ["a"], "down", {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/"})
        outcome = project.pytest("evals", "--showlocals")
    assert {name: run["status"] for name, run in project.by_case().items()} == expected
    assert tries == dict.fromkeys(expected, 1) | {"429": 2}
    assert server.requests[0].headers["authorization"] == "Bearer open-sesame-123"
    written = outcome.out + "".join(path.read_text("utf-8") for path in project.latest().rglob("*.*"))
    assert ("open-sesame" in written, "in-the-query" in written, "[redacted]" in written) == (
        False,
        False,
        True,
    )
    assert project.runs("down")[0]["status"] == "error"


def test_messages_and_usage_make_the_trace_of_a_conversation(project, server):
    history = collections.defaultdict(list)

    def answer(request):
        said = request.body["messages"][-1]
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "look", "arguments": json.dumps({"at": said["content"]})},
        }
        messages = history[request.body["run_id"]]
        messages += [said, {"role": "assistant", "tool_calls": [call]}]
        messages += [
            {"role": "tool", "tool_call_id": "1", "content": "seen"},
            {"role": "assistant", "content": "ok"},
        ]
        return web.json_response(
            {"text": f"{len(messages)} {request.body['input']['name']}", "messages": messages, "usage": USAGE}
        )

    server.answer = answer
    cases = [{"id": name, "input": {"name": name}, "user_messages": ["Hi", "Bye"]} for name in "ab"]
    write(project, [], http={"output": "text"}, kind="conversation", cases=cases)
    assert project.pytest("evals").code == 0
    for run in project.runs():
        assert run["output"] == f"8 {run['case_id']}"
        assert [(call["args"], call["result"]) for call in steps(run, "tool")] == [
            ({"at": "Hi"}, "seen"),
            ({"at": "Bye"}, "seen"),
        ]
        assert [value(run, name) for name in ("llm_calls", "input_tokens", "cost_usd")] == [
            4,
            2000,
            pytest.approx(0.007),
        ]
    assert project.summary()["spent_usd"] == pytest.approx(0.014)

    assert project.pytest("evals", "--eval-replay", "latest").code in (2, 4)
    assert len(server.requests) == 4


def test_a_budget_holds_by_the_usage_returned_and_stops_where_there_is_none(project, server):
    async def answer(request):
        await asyncio.sleep(0.02)
        usage = {"/tokens": USAGE, "/cost": {"cost_usd": 0.0035}, "/none": None}[request.raw.path]
        return web.json_response({"usage": usage})

    server.answer = answer
    for name in ("tokens", "cost", "none"):
        write(
            project, [f"c{n}" for n in range(150)], name, {"url": f"${{AGENT_URL}}/{name}"}, budget_usd=0.35
        )
    outcome = project.pytest("evals")
    sent = collections.Counter(request.raw.path[1:] for request in server.requests)
    for name in ("tokens", "cost"):
        assert 80 <= sent[name] <= 101
        assert (project.summary(name)["exit_code"], project.summary(name)["spent_usd"]) == (
            3,
            pytest.approx(sent[name] * 0.0035),
        )
    assert (sent["none"], "its reply has no usage" in outcome.out) == (1, True)
    assert project.summary("none")["exit_code"] in (3, 4)


def test_every_mistake_is_named_before_anything_is_sent(project, server):
    http = {"headers": {"x-key": "${NOT_SET}"}, "body": {"q": "{txt}"}}
    write(project, ["a"], http=http, variants=[{"name": "v", "agent_config": {"k": 1}}])
    write(project, ["a"], "bare", {"url": "localhost:8000/ask"})
    outcome = project.pytest("evals")
    assert (outcome.code, server.requests) == (2, [])
    for words in (
        "NOT_SET is not set",
        'did you mean "text"',
        "would never reach the agent",
        "begin it with http",
    ):
        assert words in outcome.out
