"""Working from an earlier evaluation: rerunning, resuming, rescoring; and runs made elsewhere."""

import asyncio
import json
import time

import pytest
from standin import ECHO_AGENT, PRICED, numbered_cases, refusal


def contains(value):
    return [{"type": "contains", "params": {"value": value}}]


def suite(project, count=4, **keys):
    project.suite(
        **{"agent": ECHO_AGENT, "models": [PRICED], "cases": numbered_cases(count), "metrics": contains("ok")}
        | keys
    )


def test_rerun_failed_goes_by_id_and_passes_when_nothing_failed(project, provider):
    suite(project)
    provider.answer = lambda request: "no" if "question 1." in request.text else "ok"
    project.pytest()
    suite(project, cases=numbered_cases(4)[::-1])
    provider.answer = lambda request: "ok"
    assert project.pytest("--rerun-failed", "latest", "-n", 1).code == 0
    assert list(project.by_case()) == ["c1"]
    result = project.pytest("--eval-rerun-failed", "latest")
    assert (result.code, len(provider.requests)) == (0, 5)
    assert "nothing to rerun" in result.out


def test_resume_after_a_kill_pays_again_only_for_the_runs_in_flight(project, provider):
    suite(project, count=60, parallel=5)
    provider.answer = lambda request: "ok" if len(provider.requests) <= 30 else asyncio.sleep(1000)
    with project.start() as process:
        while len(provider.requests) < 35 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert len(project.runs()) == 30
    provider.answer = lambda request: "ok"
    assert project.pytest("--eval-resume", "latest").code == 0
    assert len(provider.requests) == 35 + 30
    assert project.summary()["candidates"][0]["passed"] == len(project.runs()) == 60
    assert project.summary()["spent_usd"] == pytest.approx(30 * 20e-6)


def test_resume_makes_errors_and_changed_cases_again_and_refuses_a_changed_setup(project, provider):
    suite(project)
    provider.answer = lambda request: refusal(400) if "question 1." in request.text else "no"
    project.pytest()
    for change, named in [
        ({"agent": ECHO_AGENT | {"system_prompt": "New."}}, "agent settings"),
        ({"metrics": contains("x")}, "metrics"),
    ]:
        suite(project, **change)
        result = project.pytest("--eval-resume", "latest")
        assert result.code == 2
        assert f"have changed: {named}" in result.out
    suite(project, cases=[*numbered_cases(3), {"id": "c3", "input": {"text": "reworded"}}])
    provider.answer = lambda request: "ok"
    assert project.pytest("--eval-resume", "latest", "-n", 1).code == 1
    assert [run["status"] for run in project.runs()] == ["failed", "passed", "failed", "passed"]


def test_rescore_uses_todays_metrics_and_does_not_call_the_agent(project, provider):
    suite(project)
    provider.answer = lambda request: "fine"
    assert project.pytest("--count", 2).code == 1
    judged = {"type": "llm_judge", "params": {"criteria": [{"name": "good", "description": "It is good"}]}}
    suite(project, metrics=[*contains("fine"), judged], judge=PRICED | {"model": "judge"})
    provider.answer = lambda request: '{"reason": "Yes.", "score": 1}'
    for _ in range(2):
        provider.requests.clear()
        assert project.pytest("--eval-rescore", "latest").code == 0
        assert [request.model for request in provider.requests] == ["judge"] * 8
        assert project.summary()["spent_usd"] == pytest.approx(8 * 20e-6)
        metrics = project.runs()[0]["metrics"]
        assert metrics["cost_usd"]["value"] == metrics["judge_cost_usd"]["value"] == pytest.approx(20e-6)


def test_validate_and_history_call_no_model_and_write_nothing(project, provider):
    suite(project)
    assert "4 runs planned" in project.pytest("--eval-validate").out
    assert not (project.root / "evals/demo/results").exists()
    project.pytest("--eval-note", "first try")
    validated, history = (
        project.agenteval("validate", "evals/demo", "--count", 1000),
        project.pytest("--eval-history"),
    )
    assert (validated.code, history.code) == (0, 0)
    assert "estimated cost $0.08" in validated.out
    assert "first try" in history.out
    assert (len(provider.requests), len(project.evaluations())) == (4, 1)


def recorded(project, *lines):
    project.write("evals/demo/runs.jsonl", "\n".join(map(json.dumps, lines)))
    metrics = [*contains("ok"), {"type": "tool_called", "params": {"name": "look"}}]
    project.suite(agent={"recorded": "runs.jsonl"}, cases=[{"id": 1}, {"id": 2}], metrics=metrics)


def test_recorded_runs_are_scored_and_a_case_without_one_is_an_error(project):
    call = {"id": "x", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    lookup = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "x", "content": "seen"},
    ]
    recorded(
        project,
        {
            "case_id": 1,
            "output": None,
            "messages": [*lookup, *lookup, {"role": "Assistant", "content": "ok"}],
        },
        {"case_id": "1", "output": "no", "user": "passed over"},
    )
    project.pytest()
    runs = project.runs()
    assert [(run["case_id"], run["repeat"], run["status"]) for run in runs] == [
        ("1", 1, "passed"), ("1", 2, "failed"), ("2", 1, "error"),
    ]  # fmt: skip
    assert runs[0]["metrics"]["tool_called"]["value"] == 2
    assert runs[0]["metrics"]["cost_usd"]["value"] is None


def test_bad_recorded_lines_are_all_named(project):
    once = {"case_id": 1, "repeat": 1, "output": "a"}
    recorded(
        project, {"case_id": 9, "output": "a"}, {"case_id": 1}, once, once, {"case_id": 2, "messages": [{}]}
    )
    result = project.pytest()
    assert result.code == 2
    for line, cause in [
        (1, "the suite has no case"),
        (2, "a recorded run needs"),
        (4, 'case "1" has'),
        (5, "`messages`"),
    ]:
        assert f"runs.jsonl:{line}: {cause}" in result.out


def test_rescoring_does_not_make_old_runs_pass_for_those_of_a_new_prompt(project, provider):
    suite(project)
    project.pytest()
    before = project.summary()["candidates"][0]["prompt_hash"]
    suite(project, agent=ECHO_AGENT | {"system_prompt": "Something else."})
    assert project.pytest("--rescore", "latest").code == 0
    assert project.summary()["candidates"][0]["prompt_hash"] == before
    assert project.pytest("--resume", "latest").code == 2


def test_a_conversation_is_not_rescored_for_other_messages(project, provider):
    for said, args, code in [("Hi", [], 0), ("Bye", ["--rescore", "latest"], 4)]:
        cases = [{"id": "a", "user_messages": [said]}]
        suite(project, kind="conversation", agent={"system_prompt": "Chat."}, cases=cases)
        assert project.pytest(*args).code == code


def test_recorded_runs_that_have_changed_are_not_resumed(project):
    for output, args, code in [("ok", [], 0), ("no", ["--resume", "latest"], 2)]:
        recorded(project, {"case_id": 1, "output": output}, {"case_id": 2, "output": "ok"})
        assert project.pytest(*args).code == code


def test_a_resume_that_breaks_off_while_copying_is_not_the_latest(project, provider):
    suite(project)
    project.pytest()
    whole = project.latest()
    last = max((whole / "runs").iterdir())
    last.write_text("{")
    assert project.pytest("--resume", "latest").code == 2
    last.unlink()
    assert project.pytest("--resume", "latest").code == 0
    assert (len(provider.requests), whole.name in project.read("report.md")) == (5, True)
