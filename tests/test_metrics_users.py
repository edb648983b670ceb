"""Metrics that users write."""

from metric_table import AGENT, ECHO, Row, check_rows

METRICS = """
from __future__ import annotations

import asyncio, decimal, enum, sys, time
from pytest_agenteval import Score, metric

class Tone(enum.Enum):
    KIND = "kind"

@metric
def calories_within(run: Run, tolerance: float = 0.1) -> bool:
    return abs(run.output["calories"] / run.case.expected["calories"] - 1) <= tolerance

@metric
async def explained(run, tone: Tone):
    await asyncio.sleep(0)
    return Score(tone, reason="it says please", details={"seen": {tone}}, expected=1, actual=b"x")

@metric
def gives(run, code):
    return eval(code)

@metric
def promises(run) -> bool:
    return run.output

@metric
def idle(run) -> bool:
    return run.output is None and run.trace.printed == "never"

@metric
async def blocks(run):
    time.sleep(60)
"""


def test_a_metric_gives_a_value_or_an_error_that_names_it(project):
    project.write("conftest.py", METRICS)

    def gives(code, *rest, threshold=None):
        return Row("gives", {"code": code}, {"say": "hi"}, *rest, threshold=threshold)

    plan, target, meant = {"say": {"calories": 115}}, {"calories": 100}, {"failure_code": "no"}
    rows = {
        "default_param": Row("calories_within", {}, plan, False, "failed", "", target),
        "given_param": Row("calories_within", {"tolerance": 0.2}, plan, True, "passed", "", target),
        "agent_crashed": Row("calories_within", {}, {"fail": "no"}, None, "failed", "no output", target),
        "meant_to_fail": Row("calories_within", {}, {"fail": "no"}, None, "passed", "does not apply", meant),
        "not_only_the_output": Row("idle", {}, {"fail": "no"}, False, "failed", "", meant),
        "its_own_bug": Row("calories_within", {}, plan, None, "error", "'calories' (at conftest.py:11)"),
        "explained": Row("explained", {"tone": "kind"}, {}, "kind", "passed", "please"),
        "false": gives("False", False, "failed"),
        "zero": gives("0", 0, "passed"),
        "decimal": gives("decimal.Decimal('0.5')", 0.5, "failed", threshold={"min": 0.6}),
        "none": gives("None", None, "failed", "returned None", threshold={"max": 1}),
        "reads_others": gives("run.metrics['attempts'].value", 1, "passed"),
        "nan": gives("float('nan')", None, "error", "nan", threshold={"max": 1}),
        "infinite": gives("Score(float('inf'))", None, "error", "inf"),
        "a_list": gives("[1]", None, "error", "[1]"),
        "true_for_1": gives("True", None, "error", "boolean", threshold={"equals": 1}),
        "min_on_a_label": gives("'good'", None, "error", "label", threshold={"min": 1}),
        "exits": gives("sys.exit(0)", None, "error", "SystemExit"),
        "hangs": gives("time.sleep(60)", None, "error", "timeout_s"),
        "broken_promise": Row("promises", {}, {"say": "no"}, None, "error", "promises a boolean"),
        "no_return": Row("promises", {}, {}, None, "failed", "returned None"),
    }
    runs = check_rows(
        project,
        rows,
        timeout_s=3,
        metrics=[{"type": "contains", "params": {"value": "h"}, "required": False}],
    )
    assert [(error["source"], error["message"][:4]) for error in runs["nan"]["errors"]] == [
        ("metric", "nan:")
    ]
    assert runs["nan"]["metrics"]["contains"]["value"] is True
    explained = runs["explained"]["metrics"]["explained"]
    assert (explained["details"], explained["expected"], explained["actual"]) == ({"seen": ["kind"]}, 1, "x")


def test_an_async_metric_that_blocks_does_not_hold_up_later_runs(project):
    project.write("conftest.py", METRICS)
    rows = {
        "blocks": Row("blocks", {}, {}, None, "error", "timeout_s"),
        "next": Row("explained", {"tone": "kind"}, {}, "kind", "passed"),
    }
    check_rows(project, rows, timeout_s=1, parallel=1)


def test_a_metric_changes_nothing_for_others(project):
    project.write("evals/demo/agent.py", AGENT)
    project.write(
        "evals/demo/mine.py",
        """
        def vandal(run, seen):
            seen.append(1)
            intact = run.output == run.input["say"] == run.case.expected["output"] == ["a"]
            for each in (run.output, run.input["say"], run.case.expected["output"], run.trace.context):
                each.append("b")
            run.metrics.clear()
            run.candidate = "mine"
            return intact and seen == [1]
        """,
    )
    project.suite(
        agent=ECHO,
        repeats=3,
        cases=[{"id": "a", "input": {"say": ["a"]}, "expected": {"output": ["a"]}}],
        metrics=[{"name": name, "type": "mine:vandal", "params": {"seen": []}} for name in "xy"],
    )
    assert project.pytest("evals").code == 0
    stored = [(r["output"], r["trace"]["context"], r["metrics"]["x"]["value"]) for r in project.runs()]
    assert stored == [(["a"], [], True)] * 3


def defines(name, label):
    return f"from pytest_agenteval import metric\n\n@metric\ndef {name}(run):\n    return {label!r}\n"


def test_each_suite_gets_the_nearest_metric_of_a_name(project):
    project.write("conftest.py", defines("whose", "root"))
    for folder in ("one", "two", "three"):
        project.write(f"evals/{folder}/agent.py", AGENT + defines("agents", folder))
        project.suite(
            folder=folder, agent=ECHO, cases=[{"id": "a"}], metrics=[{"type": "whose"}, {"type": "agents"}]
        )
        if folder != "three":
            project.write(f"evals/{folder}/conftest.py", defines("whose", folder))
    assert project.pytest("evals").code == 0
    got = [
        [project.runs(folder)[0]["metrics"][name]["value"] for name in ("whose", "agents")]
        for folder in ("one", "two", "three")
    ]
    assert got == [["one", "one"], ["two", "two"], ["root", "three"]]


def test_another_suites_metric_is_unknown(project):
    project.write("evals/a/conftest.py", defines("private", "a"))
    project.write("evals/a/agent.py", AGENT + defines("hidden", "a"))
    project.write("evals/b/agent.py", AGENT)
    for folder in "ab":
        project.suite(
            folder=folder, agent=ECHO, cases=[{"id": "a"}], metrics=[{"type": "private"}, {"type": "hidden"}]
        )
    outcome = project.pytest("evals")
    assert outcome.code == 2
    assert 'unknown metric type "private"' in outcome.out
    assert 'unknown metric type "hidden"' in outcome.out
    assert "a/suite.yaml:" not in outcome.out


def test_a_metric_in_the_agents_module_is_found_wherever_that_is(project):
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    for name in ("one", "two"):
        project.write(f"app/{name}.py", AGENT + defines("whose", name))
        project.suite(
            folder=name,
            agent={"python": f"app.{name}:agent"},
            cases=[{"id": "a"}],
            metrics=[{"type": "whose"}],
        )
    assert project.pytest("evals").code == 0
    assert [project.runs(name)[0]["metrics"]["whose"]["value"] for name in ("one", "two")] == ["one", "two"]


def test_an_evaluation_is_resumed_only_while_its_metrics_code_is_the_same(project):
    project.write("evals/demo/agent.py", AGENT)
    project.write("conftest.py", defines("tone", "kind"))
    schema = {"type": "json_schema", "params": {"schema": {"type": "null"}}}
    project.suite(agent=ECHO, cases=[{"id": "a"}], metrics=[{"type": "tone"}, schema])
    assert project.pytest("evals").code == 0
    assert project.pytest("evals", "--eval-resume", "latest").code == 0
    project.write("conftest.py", defines("tone", "not so kind"))
    assert project.pytest("evals", "--eval-resume", "latest").code == 2
