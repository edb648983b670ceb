"""--eval-replay runs today's code and tools against recorded replies."""

import shutil

import pytest
from frameworks.apis import KEYS, Apis
from frameworks.suites import steps, write
from standin import Reply, refusal

AGENT = """
    def answer(text):
        tools = [{"type": "function", "function": {"name": "get_weather"}}]
        first = ask(system("Be brief."), text, tools=tools, user=str(time.time()))
        result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "Sunny"}
        vector = client.post(ROOT + "/v1/embeddings", json={"model": "text-embedding-3-small", "input": text})
        return [ask(system("Be brief."), text, first, result, tools=tools)["content"], vector.json()["data"][0]]
"""


@pytest.fixture
def apis(project, provider):
    return Apis(project, provider)


def test_a_committed_recording_answers_todays_code_and_shows_what_changed(project, apis):
    write(project, AGENT, ["lisbon", "oslo"], budget_usd=1)
    assert project.pytest("evals").code == 0
    before, sent = project.by_case(), len(apis.seen)
    kept = shutil.copytree(project.latest(), project.root / "recording")
    shutil.rmtree(project.root / "evals/demo/results")
    assert not any(key in path.read_text() for key in KEYS.values() for path in kept.rglob("*.json"))

    changed = AGENT.replace('"Sunny"', '"Rain" if text == "oslo" else "Sunny"').replace(
        "return [", "return ['new', "
    )
    write(project, changed, ["lisbon", "oslo", "rome"], budget_usd=0)
    outcome = project.pytest("evals", "--eval-replay", kept)
    runs = project.by_case()
    assert runs["lisbon"]["output"] == ["new", *before["lisbon"]["output"]]
    assert [run["status"] for run in runs.values()] == ["passed", "error", "error"]
    message = runs["oslo"]["errors"][0]["message"]
    assert [line.split()[0] + line.split()[-1] for line in message.splitlines() if "content" in line] == [
        '-"Sunny",',
        '+"Rain",',
    ]
    assert "not recorded" in runs["rome"]["errors"][0]["message"]
    assert (outcome.code, project.summary()["spent_usd"], len(apis.seen)) == (4, 0, sent)


@pytest.mark.parametrize("workers", [0, 2])
def test_each_repeat_and_each_identical_request_gets_its_own_reply(project, apis, workers):
    apis.script = lambda seen: Reply(f"reply {len(apis.seen)}")
    write(project, "def answer(text):\n    return [ask(text)['content'] for _ in range(2)]", ["a"], repeats=3)
    assert project.pytest("evals").code == 0
    recorded = [run["output"] for run in project.runs()]
    assert project.pytest("evals", "--eval-replay", "latest", "-n", workers).code == 0
    assert [run["output"] for run in project.runs()] == recorded
    assert len({text for output in recorded for text in output}) == len(apis.seen) == 6


def test_an_agent_of_ours_and_its_judge_are_replayed_with_no_key(project, apis):
    apis.script = lambda seen: '{"reason": "fine", "score": 1}' if seen.model == "gpt-4.1" else "Hello"
    project.suite(
        agent={"system_prompt": "Greet.", "prompt": "{name}"},
        models=["OpenAI:gpt-4o-mini"],
        judge="OpenAI:gpt-4.1",
        metrics=[
            {"type": "llm_judge", "params": {"criteria": [{"name": "kind", "description": "It is kind"}]}}
        ],
        cases=[{"id": "anna", "input": {"name": "Anna"}}],
    )
    assert project.pytest("evals").code == 0
    del project.env["OPENAI_API_KEY"]
    assert project.pytest("evals", "--eval-replay", "latest").code == 0
    [run] = project.runs()
    assert (run["output"], run["metrics"]["llm_judge"]["value"], len(apis.seen)) == ("Hello", 1, 2)
    assert [call["replayed"] for call in steps(run)] == [True, True]


def test_a_regression_gate_is_never_open_for_want_of_a_test(project, provider):
    code = "def answer(text):\n    return ask(text)['content']"
    keys = {"metrics": [{"type": "contains", "params": {"value": "ok"}}], "min_pass_rate": 0}
    write(project, code, ["a"], **keys)
    assert project.pytest().code == 0
    gate = ["--baseline", "latest", "--fail-on-regression"]
    assert project.pytest("--replay", "latest", *gate).code == 0
    write(project, f"{code}.upper()", ["a"], **keys)
    assert project.pytest("--replay", "latest", *gate).code == 1
    live = project.pytest(*gate)
    assert (live.code, "its runs were replayed" in live.out) == (2, True)


def test_a_failed_call_is_replayed_and_a_dropped_or_new_one_is_noticed(project, provider):
    code = """
        def answer(text):
            if post("long " + text).status_code == 400:
                return ask("short")["content"]
    """
    provider.answer = lambda request: refusal(400) if "long" in request.text else "ok"
    write(project, code, ["a", "b"], min_pass_rate=0.5)
    assert project.pytest().code == 0
    recording = project.latest()
    assert project.pytest("--replay", recording).code == 0
    assert (project.runs()[0]["output"], len(provider.requests)) == ("ok", 4)

    write(project, code, ["a", "b", "new"], min_pass_rate=0.5)
    assert project.pytest("--replay", recording, "--baseline", recording, "--max-drop", 0).code == 4

    write(project, "def answer(text):\n    return ask('short')['content']", ["a"])
    assert "made fewer model calls than were recorded (a)" in project.pytest("--replay", recording).out


def test_a_rescored_replay_is_gated_as_a_replay(project, provider):
    def expecting(value):
        metrics = [{"type": "contains", "params": {"value": value}}]
        write(
            project,
            "def answer(text):\n    return ask(text)['content']",
            ["a"],
            metrics=metrics,
            min_pass_rate=0,
        )

    expecting("ok")
    project.pytest()
    gate = ["--baseline", project.latest(), "--fail-on-regression"]
    project.pytest("--replay", "latest")
    expecting("something else")
    assert project.pytest("--rescore", "latest", *gate).code == 1
