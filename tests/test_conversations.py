"""Conversations with fixed messages, a scripted user and a simulated one."""

import asyncio
import json

import pytest
from aiohttp import web
from project import Project
from standin import Provider, Reply, refusal

BOT = """
    import os
    import aiohttp
    from pytest_agenteval import Agent

    class Diary:
        def book(self, what: str) -> str: ...

    def book(what: str, diary: Diary):
        return diary.book(what)

    agent = Agent(system_prompt="You book tables. The door code is 4711.", tools=[book])

    async def echo(messages, diary: Diary):
        if len(messages) == 3:  # wait here for all the other runs
            async with aiohttp.request("GET", os.environ["MEETING"]) as reply:
                await reply.read()
        messages.append({"role": "user", "content": "meddling"})
        return f"{len(messages) - 1} {diary.book(messages[0]['content'])}"

    class Script:
        def __init__(self, lines):
            self.lines = iter(lines)

        def reply(self, messages):
            line = next(self.lines, None)
            return 1 / 0 if line == "break" else line

    def deaf(): ...
"""
DIARY = [{"interface": "bot:Diary", "config": {"behaviour": {"book": {"returns": "{what} #{n}"}}}}]


def says(message, status="continue"):
    return json.dumps({"message": message, "status": status})


USERS = {
    "books": [says("A table, please"), says("yes, book it", "done")],
    "leaves-quietly": [says("A table, please"), says("", "done")],
    "gives-up": [says("A table, please"), says("Forget it", "gave_up")],
    "rambles": [says("And another thing")],
    "stumbles": ["Sure! I will play the user.", says("Hello", "done")],
    "garbles": ["Sure! I will play the user."],
    "is-down": [says("A table, please"), None],
    "is-slow": [says("Hello", "done")],
}


async def answer(request):
    if request.model == "gpt-4.1":
        return '{"reason": "It is booked", "score": 1}'
    if request.model == "gpt-4.1-mini":
        name = request.text.partition("goal<")[2].partition(">")[0]
        await asyncio.sleep(5 if name == "is-slow" else 0)
        line = USERS[name][min(request.step, len(USERS[name]) - 1)]
        return Reply(line, tokens=(1000, 0)) if line else refusal(400)
    last = request.body["messages"][-1]
    if last["content"] == "yes, book it":
        return Reply(calls=[("book", {"what": "table"})])
    return f"Booked: {last['content']}" if last["role"] == "tool" else "Shall I book it?"


def scripted(name, *lines):
    return {"id": name, "simulated_user": {"class": "bot:Script", "params": {"lines": list(lines)}}}


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    project, provider = Project(tmp_path_factory.mktemp("talk")), Provider()
    provider.answer = answer
    project.env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "sk-test"}
    project.write("bot.py", BOT)
    user = {"persona": "Curt", "facts": {"phone": "555-0100"}, "max_turns": 3}
    project.suite(
        kind="conversation",
        agent={"python": "bot:agent"},
        models=["OpenAI:gpt-4o-mini"],
        user_model="OpenAI:gpt-4.1-mini",
        judge="OpenAI:gpt-4.1",
        timeout_s=4,
        integrations=DIARY,
        cases=[
            *({"id": name, "simulated_user": user | {"goal": f"goal<{name}>"}} for name in USERS),
            {"id": "fixed", "user_messages": ["yes, book it", "Thanks"]},
            scripted("scripted", "Hello", "yes, book it"),
            scripted("script-gives-up", {"message": "Bye", "status": "gave_up"}),
            scripted("script-breaks", "Hello", "break"),
            scripted("script-is-silent"),
        ],
    )
    project.pytest()
    provider.close()
    return project.by_case(), provider.requests


@pytest.mark.parametrize(
    ("case", "status", "end", "turns"),
    [
        ("books", "passed", "done", 2),
        ("leaves-quietly", "passed", "done", 1),
        ("stumbles", "passed", "done", 1),
        ("fixed", "passed", "done", 2),
        ("scripted", "passed", "done", 2),
        ("gives-up", "failed", "gave_up", 2),
        ("script-gives-up", "failed", "gave_up", 1),
        ("rambles", "failed", "max_turns", 3),
        ("garbles", "error", "error", 0),
        ("is-down", "error", "error", 1),
        ("script-breaks", "error", "error", 1),
        ("script-is-silent", "error", "error", 0),
    ],
)
def test_how_a_conversation_ends(evaluation, case, status, end, turns):
    run = evaluation[0][case]
    conversation = run["trace"]["conversation"]
    assert (run["status"], conversation["end"], conversation["turns"]) == (status, end, turns)
    assert [error["source"] for error in run["errors"]] == ["simulated user"] * (status == "error")
    assert run["failure"] is None


def test_the_users_last_message_reaches_the_agent(evaluation):
    run = evaluation[0]["books"]
    assert run["output"] == "Booked: table #1"
    assert [(message["role"], message["content"]) for message in run["trace"]["messages"]] == [
        ("user", "A table, please"),
        ("assistant", "Shall I book it?"),
        ("user", "yes, book it"),
        ("assistant", None),
        ("tool", "table #1"),
        ("assistant", "Booked: table #1"),
    ]


def test_an_agent_remembers_its_tool_calls_in_later_turns(evaluation):
    [request] = [each for each in evaluation[1] if each.body["messages"][-1]["content"] == "Thanks"]
    roles = [message["role"] for message in request.body["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_each_side_knows_only_its_own_part(evaluation):
    for request in evaluation[1]:
        if request.model == "gpt-4.1-mini":
            assert ("555-0100" in request.text, "Curt" in request.text, "4711" in request.text) == (
                True,
                True,
                False,
            )
        if request.model == "gpt-4o-mini":
            assert ("555-0100" in request.text, "goal<" in request.text) == (False, False)


def test_the_users_time_and_cost_are_not_the_agents(evaluation):
    run = evaluation[0]["is-slow"]  # it takes longer than the time-out
    assert run["status"] == "passed"
    assert run["metrics"]["user_cost_usd"]["value"] == pytest.approx(1000 * 0.40 / 1e6)
    assert run["metrics"]["cost_usd"]["value"] == pytest.approx((10 * 0.15 + 5 * 0.60) / 1e6)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_100_conversations_in_flight_stay_apart(project, provider, workers):
    everyone = asyncio.Event()
    project.write("bot.py", BOT)

    async def gather(request):
        if provider.in_flight == 100:
            everyone.set()
        await asyncio.wait_for(everyone.wait(), 60)
        return web.Response()

    provider.answer = gather
    project.env["MEETING"] = provider.root
    project.suite(
        kind="conversation",
        agent={"python": "bot:echo"},
        integrations=DIARY,
        allow_network=[provider.root],
        cases=[{"id": f"c{n}", "user_messages": [f"c{n}", "more", "again"]} for n in range(100)],
    )
    assert project.pytest("-n", workers).code == 0
    assert (provider.peak, len(project.runs())) == (100, 100)
    for name, run in project.by_case().items():
        said = [message["content"] for message in run["trace"]["messages"]]
        assert said == [name, f"1 {name} #1", "more", f"3 {name} #2", "again", f"5 {name} #3"]


def test_a_conversation_that_cannot_be_held_is_invalid(project):
    project.write("bot.py", BOT)
    talk = {"kind": "conversation", "agent": {"python": "bot:echo"}, "integrations": DIARY}
    project.suite(
        **talk,
        cases=[
            {"id": "mute"},
            {"id": "aimless", "simulated_user": {"persona": "Curt"}},
            {"id": "unplayed", "simulated_user": {"goal": "Book"}},
            {"id": "unbuilt", "simulated_user": {"class": "bot:Script"}},
            {"id": "no-script", "simulated_user": {"class": "bot:Diary"}},
        ],
    )
    hello = [{"id": "a", "user_messages": ["Hello"]}]
    project.suite(folder="deaf", **talk | {"agent": {"python": "bot:deaf"}}, cases=hello)
    project.suite(folder="no-kind", agent={"python": "bot:deaf"}, cases=hello)
    result = project.pytest()
    assert result.code == 2
    for problem in [
        'case "mute" needs either `user_messages` or `simulated_user`',
        "needs a `goal`",
        "add `user_model",
        "Script cannot be built from `params`",
        "must be a class with a method reply",
        "deaf would never see the conversation",
        "add `kind: conversation`",
    ]:
        assert problem in result.out


@pytest.mark.parametrize("mocks", [[], DIARY], ids=["alone", "among-mocks"])
def test_a_scripted_users_own_model_calls_are_its_cost_and_are_not_swapped(project, provider, mocks):
    project.write("bot.py", BOT)
    project.write(
        "caller.py",
        """
        import os, httpx

        class Caller:
            def reply(self, messages):
                httpx.get(os.environ["OPENAI_BASE_URL"] + "/no-model-call")
                asked = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Say something"}]}
                reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=asked)
                return {"message": reply.json()["choices"][0]["message"]["content"], "status": "done"}
        """,
    )
    provider.answer = lambda request: Reply("Hi", tokens=(1000, 0)) if request.body else web.Response()
    project.suite(
        kind="conversation",
        agent={"python": "bot:agent"} if mocks else {"system_prompt": "You greet."},
        models=["OpenAI:gpt-4o-mini"],
        integrations=mocks,
        cases=[{"id": "a", "simulated_user": {"class": "caller:Caller"}}],
    )
    assert project.pytest().code == 0
    assert [request.body.get("model") for request in provider.requests] == [None, "gpt-4.1", "gpt-4o-mini"]
    [row] = project.rows()
    assert (float(row["user_cost_usd"]), float(row["cost_usd"])) == pytest.approx((0.002, 0.00015))
    assert project.summary()["spent_usd"] == pytest.approx(0.00215)
