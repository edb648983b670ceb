"""Did a change make it better or worse? Baselines, their gates, and `agenteval diff`."""

import json
import shutil

import pytest
from scipy.stats import binomtest
from standin import ECHO_AGENT, PRICED, Reply, numbered_cases, refusal

AGENT = """
import os

def answer(n: int, run):
    plan = os.environ["PLAN_" + run.config.get("who", "default").upper()]
    if plan[n] == "X":
        raise RuntimeError("the agent broke")
    return {"mark": plan[n], "words": int(os.environ.get("WORDS", 10))}
"""
METRICS = """
from pytest_agenteval import metric

@metric
def right(run) -> bool:
    if run.output["mark"] == "E":
        raise RuntimeError("the metric broke")
    return run.output["mark"] == "P"

@metric
def words(run) -> int:
    return run.output["words"]
"""


def evaluate(project, plan, *args, other=None, cases=None, **keys):
    """Case n passes, fails or is an error as letter n of `plan` is P, F or E. At X the agent raises."""
    project.write("evals/demo/agent.py", AGENT)
    project.write("evals/demo/checks.py", METRICS)
    project.env |= {"PLAN_DEFAULT": plan, "PLAN_OTHER": other or ""}
    project.suite(
        agent={"python": "agent:answer"},
        cases=cases or [{"id": f"c{n}", "input": {"n": n}} for n in range(len(plan))],
        metrics=[{"type": "checks:right"}, {"type": "checks:words", "pass_threshold": {"max": 100}}],
        variants=[{"name": "other", "agent_config": {"who": "other"}}] if other else [],
        **{"min_pass_rate": 0, "reports": ["markdown"]} | keys,
    )
    outcome = project.pytest("evals", *args)
    outcome.out = " ".join(outcome.out.split())
    return outcome


def diffs(project):
    return project.summary()["baseline"]["candidates"]


def test_a_real_regression_is_worse_and_fails_only_where_it_is_gated(project):
    evaluate(project, "P" * 11 + "F")
    shutil.move(project.latest() / "summary.json", project.root / "baseline.json")
    shutil.rmtree(project.root / "evals/demo/results")

    project.env["WORDS"] = "4"
    outcome = evaluate(project, "F" * 9 + "PPP", "--eval-baseline=baseline.json")
    (diff,) = diffs(project)
    assert outcome.code == 0
    assert (diff["before"], diff["after"], diff["verdict"]) == (11 / 12, 3 / 12, "worse")
    assert (diff["regressed"], diff["improved"]) == ([f"c{n}" for n in range(9)], ["c11"])
    assert diff["p_value"] == pytest.approx(binomtest(1, 10).pvalue)
    assert diff["metrics"]["words"] == {"aggregate": "mean", "before": 10, "after": 4, "change": "better"}
    assert diff["metrics"]["right"]["change"] == "worse"
    assert "91.7% → 25%" in outcome.out
    assert "10 → 4 | better" in project.read("report.md")

    outcome = evaluate(project, "F" * 9 + "PPP", "--eval-baseline=baseline.json", "--eval-fail-on-regression")
    assert (outcome.code, project.summary()["verdict"]) == (1, "fail")
    assert "FAIL: agent/default is worse than the baseline" in outcome.out

    outcome = project.agenteval("diff", "latest", "baseline.json")
    assert outcome.code == 0
    assert "agent/default: better" in outcome.out
    as_json = json.loads(project.agenteval("diff", "baseline.json", project.latest().name, "--json").out)
    assert as_json["candidates"] == diffs(project)


def test_a_small_drop_is_inconclusive_and_max_drop_is_free_of_float_noise(project):
    evaluate(project, "PPPPPPPPFF")
    baseline = f"--eval-baseline={project.latest()}"
    outcome = evaluate(project, "PPPPPPPFFF", baseline, "--eval-fail-on-regression", "--eval-max-drop=0.1")
    assert outcome.code == 0  # though 0.8 - 0.7 > 0.1 in binary
    assert [(diff["verdict"], diff["p_value"]) for diff in diffs(project)] == [("inconclusive", 1)]
    assert "could have shown a drop of about 60 points or more; more repeats" in outcome.out
    assert evaluate(project, "PPPPPPPFFF", baseline, "--eval-max-drop=0.09").code == 1


def test_repeats_show_what_one_run_a_case_cannot(project):
    evaluate(project, "PPP", repeats=5)
    assert (
        evaluate(project, "PPF", "--eval-baseline=latest", "--eval-fail-on-regression", repeats=5).code == 1
    )
    assert diffs(project)[0]["p_value"] == pytest.approx(2 / 252)  # 252 ways to choose 5 of 10


def test_a_metric_is_not_better_because_the_agent_crashed_on_the_hard_cases(project):
    evaluate(project, "PF")
    evaluate(project, "PX", "--eval-baseline=latest")
    change = diffs(project)[0]["metrics"]["right"]
    assert (change["before"], change["after"], change["change"]) == (0.5, 1, None)
    assert "Raised at: evals/demo/agent.py:" in project.read("report.md")


def test_errors_are_no_regression_and_do_not_open_a_gate(project):
    evaluate(project, "P" * 10)
    baseline = f"--eval-baseline={project.latest()}"
    outcome = evaluate(project, "E" * 8 + "PP", baseline, "--eval-max-drop=0.1")
    (diff,) = diffs(project)
    assert (diff["regressed"], diff["paired"], diff["errors_after"], diff["verdict"]) == (
        [],
        2,
        8,
        "inconclusive",
    )
    assert (outcome.code, project.summary()["verdict"]) == (4, None)
    assert "only 2 cases to pair" in outcome.out
    assert evaluate(project, "E" * 8 + "PP", baseline, "--eval-fail-on-regression").code == 4

    outcome = evaluate(project, "EE" + "P" * 8, baseline, "--eval-max-drop=0.1")
    assert (outcome.code, "only because of 2 errors" in outcome.out) == (4, True)
    outcome = evaluate(project, "EE" + "P" * 8, baseline, "--eval-fail-on-regression")
    assert (outcome.code, "on 8 paired cases of 10" in outcome.out) == (0, True)

    outcome = evaluate(project, "E" * 10 + "P", baseline, "--eval-fail-on-regression")
    assert outcome.code == 4
    assert "no case left to pair" in outcome.out


def test_only_cases_with_the_same_id_and_content_are_paired(project):
    def case(id, n):
        return {"id": id, "input": {"n": n}}

    evaluate(project, "PPPF", cases=[case("same", 0), case("edited", 1), case("gone", 2)])
    baseline = f"--eval-baseline={project.latest()}"
    evaluate(project, "PPPF", baseline, cases=[case("new", 3), case("edited", 3), case("same", 0)])
    (diff,) = diffs(project)
    assert (diff["added"], diff["changed"], diff["removed"]) == (["new"], ["edited"], ["gone"])
    assert (diff["before"], diff["after"], diff["regressed"]) == (1, 1, [])
    assert diff["metrics"]["right"]["change"] is None

    outcome = evaluate(project, "PPPF", baseline, "--eval-fail-on-regression", cases=[case("edited", 3)])
    assert outcome.code == 2
    assert "no case to pair" in outcome.out
    assert len(project.evaluations()) == 2


def test_candidates_pair_by_name_under_holms_correction_and_a_clear_leader_is_named(project):
    evaluate(project, "P" * 8, other="F" + "P" * 7)
    assert project.summary()["ranking"]["best"] is None
    outcome = evaluate(
        project, "F" * 6 + "PP", "--eval-baseline=latest", "--eval-fail-on-regression", other="P" * 8
    )
    default, other = diffs(project)
    assert (default["p_value"], default["verdict"]) == (pytest.approx(2 * 2 / 2**6), "inconclusive")
    assert (other["name"], other["improved"], outcome.code) == ("agent/other", ["c0"], 0)
    assert "Best: agent/other" in outcome.out


def test_a_candidate_is_not_best_for_anothers_errors(project):
    evaluate(project, "E" * 8 + "PP", other="P" * 10)
    assert project.summary()["ranking"]["best"] is None


def test_diff_refuses_what_it_cannot_read(project):
    project.write("other.json", "{}")
    for refs, said in [
        (("latest", "latest"), "no evaluation under"),
        (("other.json", "x"), "other.json: this is not"),
    ]:
        outcome = project.agenteval("diff", *refs)
        assert outcome.code == 2
        assert said in outcome.out


def test_a_gate_refuses_a_baseline_that_was_a_small_selection(project):
    evaluate(project, "PPPP", "-k", "c0")
    outcome = evaluate(project, "PFFF", "--eval-baseline=latest", "--eval-max-drop=0")
    assert (outcome.code, "has 1 of today's 4 cases" in outcome.out) == (2, True)


def test_no_candidate_slips_past_a_gate_under_a_new_name(project, provider):
    def with_models(labels, *args):
        models = [PRICED | {"label": label} for label in labels]
        project.suite(agent=ECHO_AGENT, models=models, cases=numbered_cases(2))
        return project.pytest(*args)

    with_models("ab")
    gate = [f"--eval-baseline={project.latest()}", "--eval-max-drop=0"]
    replaced = with_models("ac", *gate)
    assert (replaced.code, "c/default has taken the place of b/default" in replaced.out) == (2, True)
    assert with_models("abc", *gate).code == 0
    assert "not gated: c/default" in project.summary()["reason"]


def test_a_lower_cost_is_better_but_an_outage_is_no_saving(project, provider):
    def cost_change(answer):
        provider.answer = answer
        project.pytest("--eval-baseline", baseline)
        change = diffs(project)[0]["metrics"]["cost_usd"]
        return change["after"] / change["before"], change["change"]

    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(2))
    provider.answer = lambda request: Reply("ok", tokens=(1000, 1000))
    project.pytest()
    baseline = project.latest()
    assert cost_change(lambda request: Reply("ok", tokens=(500, 500))) == (0.5, "better")
    outage = cost_change(
        lambda r: refusal(400) if "question 0" in r.text else Reply("ok", tokens=(1000, 1000))
    )
    assert outage == (1, None)
