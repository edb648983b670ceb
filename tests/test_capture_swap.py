"""A candidate's model and prompt reach exactly the calls that they are meant for, or the run says why not."""

import pytest
from aiohttp import web
from frameworks.apis import KEYS, Apis, weather
from frameworks.suites import steps, write
from standin import Provider

from pytest_agenteval.capture.swap import for_other_provider
from pytest_agenteval.capture.wire.formats import address_of
from pytest_agenteval.errors import RunError
from pytest_agenteval.suite.schema import Model

GRAPH = """
    from typing import TypedDict
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, StateGraph

    small, large = ChatOpenAI(model="gpt-4o-mini"), ChatOpenAI(model="gpt-4o")

    class State(TypedDict):
        text: str
        said: list

    def router(state):
        return {"said": [small.invoke([("system", "Pick a route."), ("user", state["text"])]).content]}

    def answerer(state):
        prompt = f"Answer kindly. Use only: <the page on {state['text']}>"
        return {"said": [*state["said"], large.invoke([("system", prompt), ("user", state["text"])]).content]}

    graph = StateGraph(State).add_sequence([router, answerer]).add_edge(START, "router").compile()

    async def answer(text):
        return (await graph.ainvoke({"text": text}))["said"]
"""
BRIEF = {"name": "brief", "system_prompt": "Be brief."}


@pytest.fixture
def apis(project, provider):
    return Apis(project, provider)


def by_candidate(project, folder):
    return {run["candidate"]: run for run in project.runs(folder)}


def test_a_graph_keeps_its_router_and_its_retrieved_text(project, apis):
    write(project, GRAPH, ["tea"], "part", variants=[BRIEF | {"replaces": "Answer kindly.\n"}])
    write(project, GRAPH, ["tea"], "unclear", variants=[BRIEF])
    write(project, GRAPH, ["tea"], "missed", variants=[BRIEF | {"replaces": "Answer rudely."}])
    limited = {"python": "agent:answer", "swap": ["gpt-4o"]}
    write(project, GRAPH, ["tea"], "limited", agent=limited, models=["OpenAI:gpt-4.1"], variants=[BRIEF])
    project.pytest("evals")

    routed = "gpt-4o-mini|Pick a route.|tea"
    part = by_candidate(project, "part")
    assert part["agent/brief"]["output"] == [routed, "gpt-4o|Be brief. Use only: <the page on tea>|tea"]
    assert part["agent/default"]["output"] == [
        routed,
        "gpt-4o|Answer kindly. Use only: <the page on tea>|tea",
    ]
    assert by_candidate(project, "limited")["gpt-4.1/brief"]["output"] == [routed, "gpt-4.1|Be brief.|tea"]
    [error] = by_candidate(project, "unclear")["agent/brief"]["errors"]
    assert "several different system prompts" in error["message"]
    assert "replaces" in error["message"]
    assert [project.summary(folder)["exit_code"] for folder in ("part", "limited", "missed")] == [0, 0, 4]


def test_params_reach_each_format_under_its_own_names(project, apis):
    code = """
        def answer(text):
            said = [{"role": "user", "content": text}]
            system = [{"type": "text", "text": "Old.", "cache_control": {"type": "ephemeral"}}]
            path, body = {
                "chat": ("/v1/chat/completions", {"model": "a", "messages": said, "max_tokens": 5, "top_p": 1}),
                "responses": ("/v1/responses", {"model": "a", "input": text, "top_p": 1}),
                "anthropic": ("/v1/messages", {"model": "a", "messages": said, "max_tokens": 5, "system": system}),
                "gemini": ("/v1beta/models/a:generateContent", {"contents": [{"parts": [{"text": text}]}]}),
                "azure": ("/openai/deployments/a/chat/completions?api-version=1", {"model": "a", "messages": said}),
            }[text]
            client.post(ROOT + path, json=body).raise_for_status()
    """
    project.env["AZURE_OPENAI_ENDPOINT"] = apis.provider.root
    models = {
        "chat": "openai/gpt-5",
        "responses": "openai/gpt-5",
        "anthropic": "anthropic/b",
        "gemini": "gemini/b",
        "azure": "azure/b",
    }
    for api, name in models.items():
        model = dict(
            zip(("provider", "model"), name.split("/"), strict=True), params={"max_tokens": 77, "top_p": None}
        )
        write(project, code, [api], api, models=[model], variants=[BRIEF])
    assert project.pytest("evals").code == 0
    seen = {each.question: each for each in apis.seen if each.system == "Be brief."}
    sent = {api: each.request.body for api, each in seen.items()}
    assert {api: each.model for api, each in seen.items()} == {
        api: name.split("/")[1] for api, name in models.items()
    }
    assert sent["chat"].keys() == {"model", "messages", "max_completion_tokens"}
    assert sent["chat"]["max_completion_tokens"] == sent["responses"]["max_output_tokens"] == 77
    assert sent["anthropic"]["max_tokens"] == sent["gemini"]["generationConfig"]["maxOutputTokens"] == 77
    assert sent["anthropic"]["system"] == [
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    ]
    assert seen["azure"].request.raw.query["api-version"] == "1"


def test_a_swap_to_another_server_takes_the_history_along_or_is_an_error(project, apis):
    code = """
        def respond(**body):
            headers = {"authorization": "Bearer the-agents-own-key"}
            return client.post(ROOT + "/v1/responses", json={"model": "gpt-4o", **body}, headers=headers).json()

        def answer(text):
            if text == "chained":
                first = respond(input="one", instructions="Old.")
                return respond(input="two", previous_response_id=first["id"])["output"][0]["content"][0]["text"]
            obstacle = {
                "previous_response_id": {"previous_response_id": "resp_from_elsewhere"},
                "web_search": {"tools": [{"type": "web_search"}]},
                "input_file": {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]},
            }[text]
            respond(**{"input": text} | obstacle)
            return respond(input="a later call that works")
    """
    other = Provider()
    model = {"provider": "OpenAI", "model": "local", "api_base": other.url}
    write(project, code, ["chained", "previous_response_id", "web_search", "input_file"], models=[model])
    project.pytest("evals")
    other.close()
    runs = project.by_case()
    assert (runs.pop("chained")["output"], apis.seen) == ("ok", [])
    assert [message["content"] for message in other.requests[1].body["messages"]] == ["one", "ok", "two"]
    assert {request.headers["authorization"] for request in other.requests} == {f"Bearer {KEYS['openai']}"}
    for obstacle, run in runs.items():
        assert run["status"] == "error"
        assert obstacle in run["errors"][0]["message"]


def test_an_agent_that_reads_its_prompt_from_run_keeps_what_it_made_of_it(project, apis):
    code = """
        def answer(text, run):
            return ask(system(f"{run.system_prompt} Today is Monday."), text)["content"]
    """
    write(project, code, ["a"], variants=[BRIEF])
    assert project.pytest("evals").code == 0
    assert by_candidate(project, "demo")["agent/brief"]["output"] == "gpt-4o|Be brief. Today is Monday.|a"


def test_another_providers_key_in_openais_variable_is_not_sent_to_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "gsk-for-groq")
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    model, address = (
        Model(provider="openai", model="gpt-4o"),
        address_of("https://api.groq.com/openai/v1/chat/completions"),
    )
    assert for_other_provider(model, {"messages": []}, address, {"gsk-another"}) == {"messages": []}
    with pytest.raises(RunError, match="OPENAI_API_KEY holds the key"):
        for_other_provider(model, {"messages": []}, address, {"gsk-for-groq"})


def test_a_models_signed_reasoning_goes_back_to_it_though_the_agents_format_has_none(project, apis):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}

    def script(seen):
        body = apis.provider.bill(seen.request, weather(seen))
        return web.json_response(body | {"content": [thought, *body["content"]]})

    apis.script = script
    code = """
        def answer(text):
            asked = {"model": "gpt-4o", "tools": [{"type": "function", "name": "get_weather"}]}
            first = client.post(ROOT + "/v1/responses", json=asked | {"input": text}).json()
            result = {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "Sunny"}
            client.post(ROOT + "/v1/responses", json=asked | {"input": [result], "previous_response_id": first["id"]})
    """
    write(project, code, ["oslo"], models=["Anthropic:claude-haiku-4-5"])
    assert project.pytest("evals").code == 0
    assert apis.seen[1].request.body["messages"][1]["content"][0] == thought
    assert [call["result"] for call in steps(project.runs()[0], "tool")] == ["Sunny"]


def test_litellm_is_ready_before_the_first_run_and_null_takes_a_setting_out(project, provider):
    code = """
        import sys

        def answer(text):
            return ["litellm" in sys.modules, ask(text, temperature=1, n=3)["content"]]
    """
    model = {"provider": "Anthropic", "model": "claude-haiku-4-5"}
    models = [
        model | {"label": "fit", "params": {"temperature": None, "n": None}},
        model | {"label": "unfit"},
    ]
    write(project, code, ["a"], models=models)
    project.pytest()
    fit, unfit = project.runs()
    assert fit["output"] == [True, "ok"]
    assert "temperature" not in provider.requests[0].body
    assert "`params: {name: null}`" in unfit["errors"][0]["message"]
    assert "drop_params" not in unfit["errors"][0]["message"]


def test_a_lone_candidate_whose_swap_reached_nothing_is_not_compared_with_another(project, provider):
    agent = {"python": "agent:answer", "swap": ["some-other-model"]}
    write(project, "def answer(text):\n    ask(text)", ["a"], agent=agent)
    assert project.pytest("--model", "OpenAI:gpt-4o-mini").code == 0
    assert project.pytest("--model", "OpenAI:gpt-4.1", "--baseline", "latest").code == 4
