"""Suites as pytest items: collection, selection, options, fixtures and overlap."""

import json
import re
import xml.etree.ElementTree as ET

import pytest
from standin import ECHO_AGENT, PRICED, Reply, numbered_cases, refusal

OK = [{"type": "contains", "params": {"value": "ok"}}]


@pytest.fixture
def meal_plan(project, provider):
    """A registered agent, a CSV and a YAML file of cases, a tool metric and a judge."""
    project.write(
        "evals/meal_plan/conftest.py",
        """
        from pytest_agenteval import Agent

        def search_recipes(without: str) -> list[str]:
            return ["soup"]

        def pytest_agenteval_agents():
            prompt = "Plan {days} day(s) for user {user_id}."
            return {7: Agent(system_prompt="Plan.", prompt=prompt, tools=[search_recipes], stop_execution=True)}
        """,
    )
    project.suite(
        """
        name: meal-plan
        agent: {id: 7}
        models: [{provider: OpenAI, model: gpt-4o-mini}]
        judge: {provider: OpenAI, model: gpt-4.1-mini}
        budget_usd: 0.20
        metrics:
          - {name: searches, type: tool_called, params: {name: search_recipes}, pass_threshold: {max: 12}}
          - name: searching
            type: llm_judge
            params:
              include: [expected, trace_summary]
              criteria: [{name: excludes_allergens, description: Each search leaves out the allergens}]
        cases: cases
        """,
        folder="meal_plan",
    )
    project.write(
        "evals/meal_plan/cases/users.csv",
        'id,description,input.user_id,input.days\nanna,"Peanuts, 1700 kcal",2,1\npiotr,"Vegan, 2900 kcal",3,1\n',
    )
    project.write(
        "evals/meal_plan/cases/edge-cases.yaml",
        """
        - id: unknown-user
          tags: [error-path]
          input: {user_id: 999999, days: 1}
          expected: {failure_code: validation_failed}
        """,
    )

    def answer(request):
        if request.model == "gpt-4.1-mini":
            return '{"reason": "It does.", "score": 1}'
        if "999999" in request.text:
            return Reply(calls=[("stop_execution", {"reason": "No such user"})])
        return "Soup." if request.step else Reply(calls=[("search_recipes", {"without": "peanuts"})])

    provider.answer = answer


def ids_in(out):
    return re.findall(r"^evals/\S+::(\S+)", out, re.MULTILINE)


@pytest.mark.usefixtures("meal_plan")
def test_a_suite_runs_and_fills_junit_and_json_reports(project, provider):
    provider.latency_s = 0.1
    result = project.pytest("evals/", "--junitxml=junit.xml", "--json-report")
    assert result.code == 0
    assert "3 runs planned" in result.out
    assert "budget $0.20" in result.out
    assert "report.md" in result.out.splitlines()[-2]
    anna = ET.parse(project.root / "junit.xml").find(".//testcase[@name='anna[gpt-4o-mini/default]']")
    properties = {each.get("name"): each.get("value") for each in anna.iter("property")}
    assert properties["searches"] == "1"
    assert float(properties["cost_usd"]) == pytest.approx(2 * (10 * 0.15 + 5 * 0.60) / 1e6)
    tests = json.loads((project.root / ".report.json").read_text())["tests"]
    assert len(tests) == 3
    assert all(test["call"]["duration"] >= 0.1 for test in tests)  # each its own, though they overlapped
    assert {"searching": 1} in tests[-1]["user_properties"]


@pytest.mark.usefixtures("meal_plan")
@pytest.mark.parametrize("plugins", [[], ["-p", "repeat"]], ids=["alone", "pytest-repeat"])
def test_count_repeats_only_the_selected_case(project, provider, plugins):
    result = project.pytest(*plugins, "-k", "anna", "--count", "3", "-v")
    assert result.code == 0
    assert ids_in(result.out) == [f"anna[gpt-4o-mini/default-{n}-3]" for n in (1, 2, 3)]
    assert len(provider.requests) == 9  # repeats are separate calls, and deselected cases cost none


@pytest.mark.usefixtures("meal_plan")
@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["-k", "error-path"], ["unknown-user[gpt-4o-mini/default]"]),
        (
            ["--tag", "error-path", "--eval-case=piotr"],
            ["unknown-user[gpt-4o-mini/default]", "piotr[gpt-4o-mini/default]"],
        ),
        (["evals/meal_plan/suite.yaml::anna[gpt-4o-mini/default]"], ["anna[gpt-4o-mini/default]"]),
        (["-m", "not agenteval"], []),
        (
            [
                "--case",
                "anna",
                "--model",
                "openai/gpt-4o",
                "--model=gpt-4o-mini",
                "--prompt-file",
                "short.txt",
            ],
            [
                "anna[gpt-4o/default]",
                "anna[gpt-4o/short]",
                "anna[gpt-4o-mini/default]",
                "anna[gpt-4o-mini/short]",
            ],
        ),
    ],
)
def test_options_select_items(project, provider, args, expected):
    project.write("short.txt", "Be short.")
    assert ids_in(project.pytest(*args, "--collect-only", "-q").out) == expected
    assert not provider.requests
    assert not (project.root / "evals/meal_plan/results").exists()


def test_options_override_the_suite(project, provider):
    variants = [{"name": name, "system_prompt": name} for name in ("terse", "chatty")]
    project.suite(agent=ECHO_AGENT, models=[PRICED], variants=variants, cases=numbered_cases(2), metrics=OK)
    provider.answer, provider.latency_s = lambda request: "no", 0.05
    options = "--variant terse --repeats 2 --budget 5 --min-pass-rate 0 --reports csv --parallel 2 --results-dir out"
    assert project.pytest(*options.split(), "--note", "a trial").code == 0
    latest = project.root / "out/demo/latest"
    summary = json.loads((latest / "summary.json").read_text())
    assert [each["name"] for each in summary["candidates"]] == ["standin/default", "standin/terse"]
    assert (summary["planned_runs"], summary["budget_usd"], summary["note"]) == (8, 5, "a trial")
    assert (latest / "results.csv").exists()
    assert not (latest / "report.md").exists()
    assert provider.peak == 2


def test_last_failed_runs_only_what_failed(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(3), metrics=OK)
    provider.answer = lambda request: "no" if "question 1." in request.text else "ok"
    assert project.pytest().code == 1
    assert ids_in(project.pytest("--lf", "-v").out) == ["c1[standin/default]"]
    assert len(provider.requests) == 4


def test_an_error_shows_as_an_error_and_a_failure_as_a_failure(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(3), metrics=OK)
    answers = {
        "question 0.": "ok",
        "question 1.": "no \x1b[31m<b>\0",
        "question 2.": refusal(400, "bad request"),
    }
    provider.answer = lambda request: answers[request.body["messages"][-1]["content"]]
    result = project.pytest("--junitxml=junit.xml")
    assert "1 failed, 1 passed, 1 error" in result.out
    assert "\x1b" not in result.out
    cases = ET.parse(project.root / "junit.xml").findall(".//testcase")
    assert "runs/c1--" in cases[1].find("failure").text
    assert "bad request" in cases[2].find("error").text


@pytest.mark.parametrize(("args", "count", "peak"), [([], 150, 100), (["--parallel", 1000], 1000, 1000)])
def test_runs_overlap_up_to_the_limit(project, provider, args, count, peak):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(count))
    provider.answer = provider.once_in_flight(peak, lambda request: request.body["messages"][-1]["content"])
    assert project.pytest(*args).code == 0
    assert provider.peak == peak
    for run in project.runs():
        assert run["output"] == run["input"]["text"]
        assert len(run["trace"]["steps"]) == 1


def test_suites_overlap_one_another(project, provider):
    for folder in ("one", "two"):
        project.suite(folder=folder, agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(10))
    provider.answer = provider.once_in_flight(20, lambda request: "ok")
    assert project.pytest().code == 0
    assert provider.peak == 20


COUNTING_AGENT = """
    import threading, time
    running = []

    def answer(text, {fixture}):
        running.append(text)
        time.sleep(0.1)
        seen = len(running)
        running.remove(text)
        print("printed for", text)
        return [seen, str({fixture})]
"""


def test_a_plain_function_runs_alone_until_parallel_is_set(project):
    project.write("evals/demo/agent.py", COUNTING_AGENT.format(fixture="tmp_path_factory"))
    project.suite(agent={"python": "agent:answer"}, cases=numbered_cases(4))
    assert "`parallel:`" in project.pytest().out
    assert {run["output"][0] for run in project.runs()} == {1}
    project.suite(agent={"python": "agent:answer"}, cases=numbered_cases(4), parallel=4)
    assert "printed for" not in project.pytest().out
    assert max(run["output"][0] for run in project.runs()) > 1
    assert all(run["trace"]["printed"] == f"printed for {run['input']['text']}\n" for run in project.runs())


def test_each_run_gets_its_own_function_scoped_fixture(project):
    project.write("evals/demo/agent.py", COUNTING_AGENT.format(fixture="tmp_path"))
    project.suite(agent={"python": "agent:answer"}, cases=numbered_cases(3), parallel=3)
    assert '"tmp_path", a function-scoped fixture' in project.pytest().out
    assert len({run["output"][1] for run in project.runs()}) == 3


def test_fixtures_stay_up_until_the_last_run_has_ended(project):
    project.write(
        "evals/demo/conftest.py",
        """
        import pytest

        @pytest.fixture(scope="module")
        def database():
            state = {"open": True}
            yield state
            state["open"] = False
        """,
    )
    project.write(
        "evals/demo/agent.py",
        """
        import asyncio

        async def answer(text, run):
            await asyncio.sleep(0.1 * int(text[-2]))
            return run.fixtures["database"]["open"]
        """,
    )
    project.suite(agent={"python": "agent:answer"}, fixtures=["database"], cases=numbered_cases(4))
    assert project.pytest().code == 0
    assert [run["output"] for run in project.runs()] == [True] * 4


def test_skipped_items_cost_nothing_and_count_nowhere(project, provider):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            items[1].add_marker(pytest.mark.skip)
            items[2].add_marker(pytest.mark.skipif(True, reason="no"))
            items[3].add_marker(pytest.mark.filterwarnings("default"))

        def pytest_runtest_setup(item):
            if item.get_closest_marker("filterwarnings"):
                pytest.skip("by a rule of this project")
        """,
    )
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(5))
    assert project.pytest().code == 0
    assert len(provider.requests) == project.summary()["planned_runs"] == 2


def test_a_misbehaving_agent_fails_alone(project):
    project.write(
        "evals/demo/agent.py",
        """
        import asyncio, sys, time

        async def later():
            return "ok"

        def answer(how):
            if how == "sleeps":
                time.sleep(10**6)
            if how == "exits":
                sys.exit(3)
            return asyncio.run(later())

        async def answer_async(how):
            if how == "sleeps":
                await asyncio.sleep(10**6)
            if how == "exits":
                sys.exit(3)
            if how == "blocks":
                await asyncio.sleep(0.5)
                time.sleep(10**6)
            return "ok"
        """,
    )
    cases = [{"id": how, "input": {"how": how}} for how in ("sleeps", "exits", "works")]
    project.suite(agent={"python": "agent:answer"}, cases=cases, timeout_s=2)
    project.write("evals/second/agent.py", (project.root / "evals/demo/agent.py").read_text())
    project.suite(folder="second", agent={"python": "agent:answer_async"}, cases=cases, timeout_s=2)
    result = project.pytest(timeout=60)
    assert result.code == 1
    assert not re.search("Unclosed|Event loop is closed|never retrieved|Task was destroyed", result.out)
    for folder in ("demo", "second"):
        codes = {id: run["failure"] and run["failure"]["code"] for id, run in project.by_case(folder).items()}
        assert codes == {"sleeps": "timeout", "exits": "runtime_error", "works": None}

    cases = [{"id": how, "input": {"how": how}} for how in ("blocks", "works")]
    project.suite(agent={"python": "agent:answer_async"}, cases=cases, timeout_s=2, parallel=1)
    project.pytest("evals/demo", timeout=60)
    assert {id: run["status"] for id, run in project.by_case().items()} == {
        "blocks": "failed",
        "works": "passed",
    }


def test_thousands_of_failures_are_listed_briefly(project):
    project.write("evals/demo/agent.py", "async def answer(text):\n    return 'no'")
    project.suite(agent={"python": "agent:answer"}, cases=numbered_cases(1000), metrics=OK)
    result = project.pytest()
    assert "1000 failed" in result.out
    assert "980 more" in result.out
    assert len(result.out.splitlines()) < 250
