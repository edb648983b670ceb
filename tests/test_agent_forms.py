"""The ways to name an agent, and how it gets its arguments."""

import json
from typing import Literal

import pydantic
from hypothesis import given
from hypothesis import strategies as st
from standin import Reply

from pytest_agenteval.mocks.annotations import convert
from pytest_agenteval.suite.cells import Cell


def outputs(project, folder="demo"):
    return {name: run["output"] for name, run in project.by_case(folder).items()}


def test_arguments_come_by_name_and_cells_take_the_annotations_type(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def greeting():
            return "hello"
        """,
    )
    project.write(
        "evals/demo/bot.py",
        """
        from __future__ import annotations
        import datetime
        from typing import Literal
        from pydantic import BaseModel

        class Address(BaseModel):
            zip: str
            floor: int

        def typed(days: int, code: str, raw: str, ids: list[int], level: Literal[1, 2], day: datetime.date,
                  address: Address, loose, greeting, run, vegan: bool = False):
            assert not hasattr(run, "expected") and type(loose) is type(run.input["loose"]) is str
            return [days, code, raw, ids, level, day.year, address.zip, address.floor, loose, greeting, vegan]

        async def lone(question):
            return [question]

        async def whole(request: Address):
            return request.floor + 1

        async def meddles(items: list, run):
            items.append(1), run.input["items"].append(1), run.config["seen"].append(1)
            return [len(items), len(run.input["items"]), len(run.config["seen"])]
        """,
    )
    project.write(
        "evals/demo/cases.csv",
        """
        id,input.days,input.code,input.raw,input.ids,input.level,input.day,input.address.zip,input.address.floor,input.loose,input.vegan
        a,3,00501,"[1,  2]",4; 5,2,2026-03-01,00501,7,42,true
        b,0,NA,x,"[6]",1,2027-01-01,1,1,null,
        """,
    )
    project.suite(agent={"python": "bot:typed"}, cases="cases.csv")
    bot = (project.root / "evals/demo/bot.py").read_text()
    inputs = {"zero": 0, "false": False, "empty": "", "braces": "{x} {{ y }}"}
    for name, keys in {
        "lone": {"cases": [{"id": name, "input": value} for name, value in inputs.items()]},
        "whole": {"cases": [{"id": "a", "input": {"zip": "1", "floor": 2}}]},
        "meddles": {"cases": [{"id": "a", "input": {"items": []}}], "repeats": 3},
    }.items():
        project.write(f"evals/{name}/bot.py", bot)
        project.suite(folder=name, agent={"python": f"bot:{name}", "config": {"seen": []}}, **keys)

    assert project.pytest().code == 0
    assert outputs(project) == {
        "a": [3, "00501", "[1,  2]", [4, 5], 2, 2026, "00501", 7, "42", "hello", True],
        "b": [0, "NA", "x", [6], 1, 2027, "1", 1, "null", "hello", False],
    }
    assert json.dumps(outputs(project, "lone"), sort_keys=True) == json.dumps(
        {name: [value] for name, value in inputs.items()}, sort_keys=True
    )
    assert outputs(project, "whole") == {"a": 3}
    assert [run["output"] for run in project.runs("meddles")] == [[1, 1, 1]] * 3


@given(st.lists(st.integers(), min_size=1), st.text())
def test_a_cell_becomes_what_is_asked_for_and_text_stays_as_typed(numbers, text):
    adapter = pydantic.TypeAdapter(tuple[list[int], str, Literal[7]])
    got = convert(adapter, [Cell(" ; ".join(map(str, numbers))), Cell(text), Cell("7")])
    assert got == (numbers, text, 7)
    assert type(got[1]) is str


def test_an_agent_declared_in_yaml_with_variants(project, provider):
    def answer(request):
        if request.step == 0:
            return Reply(calls=[("weather", {"city": city}) for city in ("Oslo", "Rome", "Atlantis", 7)])
        return '{"advice": 1}' if request.step == 1 else '{"advice": "coat"}'

    provider.answer = answer
    project.write(
        "evals/demo/advice.json", '{"type": "object", "properties": {"advice": {"type": "string"}}}'
    )
    project.suite("""
        agent:
          system_prompt: Be brief. Speak {language}.
          config: {language: English}
          model: {provider: OpenAI, model: local-7b}
          output_schema: advice.json
          tools:
            - name: weather
              description: Today's weather
              parameters: {type: object, properties: {city: {type: string}}, required: [city]}
              behaviour:
                - {when: {city: Atlantis}, raises: {error: LookupError, message: "No {city}"}}
                - {sequence: [{sky: "rain in {city}"}, {call: "{n}"}]}
        variants:
          - {name: whole, system_prompt: Rhyme.}
          - {name: part, system_prompt: Be thorough., replaces: Be brief.}
          - {name: polish, agent_config: {language: Polish}}
          - {name: strict, agent_config: {max_retries: 0}}
        min_pass_rate: 0
        cases: [{id: a, input: {question: What to wear}}]
    """)
    assert project.pytest().code == 0
    runs = {run["candidate"]: run for run in project.runs()}
    assert {name: run["trace"]["messages"][0]["content"].split("\n")[0] for name, run in runs.items()} == {
        "agent/default": "Be brief. Speak English.",
        "agent/whole": "Rhyme.",
        "agent/part": "Be thorough. Speak English.",
        "agent/polish": "Be brief. Speak Polish.",
        "agent/strict": "Be brief. Speak English.",
    }
    assert runs.pop("agent/strict")["failure"]["code"] == "max_retries_exceeded"
    for run in runs.values():
        assert run["output"] == {"advice": "coat"}
        assert run["trace"]["messages"][1]["content"] == "What to wear"
        assert [
            step["result"] or step["error"] for step in run["trace"]["steps"] if step["kind"] == "tool"
        ] == [
            {"sky": "rain in Oslo"},
            {"call": 2},
            "LookupError: No Atlantis",
            "invalid arguments: $.city: 7 is not of type 'string'",
        ]
    # An unknown server gets the schema only after a misshapen answer, and then without tools.
    assert {(r.model, r.step, "tools" in r.body, "response_format" in r.body) for r in provider.requests} == {
        ("local-7b", 0, True, False),
        ("local-7b", 1, True, False),
        ("local-7b", 2, False, True),
    }


REGISTRY = """
    import asyncio, pathlib, sqlite3
    from pytest_agenteval import Agent, AgentFailure

    class Store:
        def name(self) -> str:
            return "real"

    def which(store: Store):
        return store.name()

    asks = Agent(prompt="Go", tools=[which], integrations=[Store()], model="OpenAI:gpt-4o-mini")

    def log(run, event):
        with open(pathlib.Path(__file__).with_name(f"{run.case_id}.log"), "a") as file:
            file.write(event + " ")

    def set_up(run):
        connection = sqlite3.connect(":memory:")  # which only its own thread may close
        log(run, "up")
        async def agent(act):
            if act == "fail":
                raise AgentFailure("no_stock")
            await asyncio.sleep(600 if act == "hang" else 0)
            return act
        yield agent
        connection.close()
        log(run, "down")

    async def set_up_async(run):
        async with asyncio.timeout(60):
            def which():
                return run.config["store"]
            yield Agent(prompt="Go", tools=[which])
        log(run, "down")

    class Counter:
        def __init__(self):
            self.calls = 0

        async def __call__(self):
            self.calls += 1
            return self.calls

    def pytest_agenteval_agents():
        made = {"set-up": set_up, "set-up-async": set_up_async, "counter": Counter, "returns": lambda: asks}
        return {7: asks, "asks": asks} | made
"""


def test_registered_agents(project, provider):
    provider.answer = lambda r: r.body["messages"][-1]["content"] if r.step else Reply(calls=[("which", {})])
    project.write("conftest.py", REGISTRY)
    one = [{"id": "a"}]
    mock = {"interface": "conftest:Store", "config": {"behaviour": {"name": {"returns": "mock"}}}}
    project.suite(folder="id", agent={"id": "7"}, cases=one)
    project.suite(folder="type", agent={"type": "asks"}, integrations=[mock], cases=one)
    project.suite(folder="returns", agent={"type": "returns"}, integrations=[mock], cases=one)
    project.suite(folder="class", agent={"type": "counter"}, repeats=2, cases=one)
    project.suite(
        folder="async",
        agent={"type": "set-up-async", "config": {"store": "north"}},
        variants=[{"name": "south", "agent_config": {"store": "south"}}],
        models=["OpenAI:gpt-4o-mini"],
        cases=[{"id": "async"}],
    )
    project.suite(
        folder="sync",
        agent={"type": "set-up"},
        timeout_s=3,
        min_pass_rate=0,
        cases=[{"id": act, "input": {"act": act}} for act in ("answer", "fail", "hang")],
    )
    assert project.pytest().code == 0
    assert (outputs(project, "id"), outputs(project, "type")) == ({"a": "real"}, {"a": "mock"})
    assert outputs(project, "returns") == {"a": "mock"}
    assert [run["output"] for run in project.runs("class")] == [1, 1]
    assert [run["output"] for run in project.runs("async")] == ["north", "south"]
    ends = [run["output"] or run["failure"]["code"] for run in project.runs("sync")]
    assert ends == ["answer", "no_stock", "timeout"]
    logs = {path.stem: path.read_text() for path in project.root.glob("*.log")}
    assert logs == dict.fromkeys(["answer", "fail", "hang"], "up down ") | {"async": "down down "}


BOT = """
    import socket
    from pydantic import BaseModel
    from pytest_agenteval import Agent

    class Request(BaseModel):
        user_id: int
        days: int = 1

    class Store:
        def find(self): ...

    def function(user_id: int, days: int = 1): ...
    def opaque(connection: socket.socket): ...
    def blind(): ...
    store = Store()
    typed = Agent(prompt="{user_id}", input=Request, model="OpenAI:gpt-4o-mini")
    remote = Agent(tools=[{"mcp": {"url": "http://localhost/mcp"}}])
    bound = Agent(tools=[store.find], integrations=[store])
"""
MODEL = {"models": ["OpenAI:gpt-4o-mini"]}
DECLARED = {"agent": {"system_prompt": "Help."}} | MODEL
FUNCTION = {"agent": {"python": "bot:function"}}
STORE = {"integrations": [{"interface": "bot:Store"}]}
INVALID = [
    ({"agent": {"prompt": "Hi"}}, "the agent has no model"),
    ({"agent": {"id": 8}}, 'no agent is registered as "8"'),
    ({"agent": {"python": "bot:store"}}, "is a Store, not a function"),
    ({"agent": {"type": "asks"}}, 'which needs the integration Store, and case "a" has no mock'),
    ({"agent": {"id": 7}, "integrations": [{"interface": "bot:Store"}]}, "runs on its real integrations"),
    ({"agent": {"python": "bot:bound"}, "integrations": [{"interface": "bot:Store"}]}, "of the real Store"),
    (FUNCTION | {"input": {"user_id": "two"}}, "input.user_id: Input should be a valid integer"),
    (FUNCTION | {"input": {"userid": 2}}, 'did you mean "userid"?'),
    (FUNCTION | {"input": {"user_id": 2, "dayz": 3}}, 'no input "dayz"; did you mean "days"?'),
    ({"agent": {"python": "bot:typed"}, "input": {"days": 2}}, "input.user_id: Field required"),
    ({"agent": {"python": "bot:typed"}, "input": {"user_id": 2, "day": 2}}, 'no input "day"'),
    ({"agent": {"prompt": "For {user}"}} | MODEL, "the prompt holds {user}"),
    ({"agent": {"tools": ["bot:opaque"]}} | MODEL, 'cannot write "connection: socket" of the tool opaque'),
    ({"agent": {"tools": ["bot:function", {"name": "function"}]}} | MODEL, 'two tools are named "function"'),
    ({"agent": {"tools": [{"name": "a b"}]}} | MODEL, 'refuse the tool name "a b"'),
    ({"agent": {"tools": [{"name": "t", "parameters": {"x": "string"}}]}} | MODEL, "Schema of an object"),
    ({"agent": {"output_schema": {"type": "objekt"}}} | MODEL, "objekt"),
    (DECLARED | {"variants": [{"name": "same", "system_prompt": "Help."}]}, '"same" would change nothing'),
    (
        DECLARED | {"variants": [{"name": "v", "system_prompt": "x", "replaces": "y"}]},
        "does not hold the text",
    ),
    (DECLARED | {"variants": [{"name": "v", "agent_config": {"max_step": 2}}]}, 'did you mean "max_steps"'),
    (DECLARED | {"variants": [{"name": "v", "agent_config": {"max_steps": 0}}]}, "greater than 0"),
    (FUNCTION | {"variants": [{"name": "v", "agent_config": {"x": 1}}]}, "give function a parameter `run`"),
    (FUNCTION | {"variants": [{"name": "empty"}]}, '"empty" would change nothing'),
    (STORE | {"agent": {"python": "bot:remote"}}, "MCP server at localhost is real"),
    (STORE | FUNCTION | {"allow_network": ["localhost:web"]}, "write each as host or host:port"),
    ({"agent": {"validators": ["bot:blind"]}} | MODEL, "a parameter for the output"),
    (DECLARED | {"files": ["sheet.bin"]}, "sheet.bin cannot be attached"),
]


def test_what_cannot_work_is_refused_before_any_call(project, provider):
    project.write("conftest.py", REGISTRY)
    project.write("bot.py", BOT)
    for number, (keys, _) in enumerate(INVALID):
        case = {"id": "a", "input": {"user_id": 1}} | {k: keys[k] for k in ("input", "files") if k in keys}
        project.write(f"evals/s{number}/sheet.bin", b"\xff\xfe\x00")
        project.suite(folder=f"s{number}", cases=[case], **{k: v for k, v in keys.items() if k not in case})
    result = project.pytest()
    assert (result.code, provider.requests) == (2, [])
    for number, (_, message) in enumerate(INVALID):
        lines = [line for line in result.out.splitlines() if f"s{number}/suite.yaml:" in line]
        assert message in "\n".join(lines)
