"""history.jsonl, the cost estimate that it gives, and `agenteval view`."""

import json
import subprocess

import pytest

PRICED = {
    "provider": "openai",
    "model": "m",
    "pricing": {"input_per_million": 1000, "output_per_million": 2000},
}
CASES = [{"id": id, "input": {"q": id}} for id in "ab"]


def history(project):
    return [
        json.loads(line)
        for line in (project.root / "evals/demo/results/history.jsonl").read_bytes().splitlines()
    ]


def test_each_evaluation_adds_a_line_that_history_shows_and_the_estimate_uses(project, provider):
    git = ["git", "-C", project.root, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    project.suite(agent={"system_prompt": "Be brief.", "prompt": "{q}"}, models=[PRICED], cases=CASES)
    assert "No evaluation" in project.agenteval("history", "evals/demo").out

    project.pytest("evals", "--eval-note=first try")
    (line,) = history(project)
    assert (line["id"], line["candidate"], line["git_commit"]) == (project.latest().name, "m/default", commit)
    # A call of 10 tokens in and 5 out costs $0.01 + $0.01.
    assert (line["note"], line["pass_rate"], line["cost_usd"]) == ("first try", 1, pytest.approx(0.04))
    assert "results" not in subprocess.check_output([*git, "status", "--short", "-uall"], text=True)
    assert "$0.20" in project.pytest("evals", "--eval-validate", "--eval-repeats=5").out

    with open(project.root / "evals/demo/results/history.jsonl", "a") as file:
        file.write('{"id": "cut off by a full di')
    project.pytest("evals", "--eval-note=second try")
    shown = project.agenteval("history", "evals/demo/suite.yaml").out
    assert shown.index("first try") < shown.index("second try")
    assert shown.count(commit[:8]) == shown.count("$0.04") == 2


def test_two_evaluations_at_once_are_both_in_the_history_and_view_renders_the_newest(project):
    project.write("evals/demo/agent.py", "def answer(q):\n    return q\n")
    project.suite(agent={"python": "agent:answer"}, cases=CASES, reports=["markdown"])
    with project.start("evals") as one, project.start("evals") as other:
        for process in (one, other):
            process.communicate()
    ids = sorted(line["id"] for line in history(project))
    assert ids == sorted(path.name for path in project.evaluations())
    assert len(ids) == 2
    assert [line["cost_usd"] for line in history(project)] == [None, None]

    assert not (project.latest() / "report.html").exists()
    outcome = project.agenteval("view", "--no-open")
    assert (project.root / outcome.out.strip()).parent.name == ids[-1]
    assert "<!doctype html>" in project.read("report.html")
    assert len(history(project)) == 2
    assert project.agenteval("view", "nope", "--no-open").code == 2
