"""Results of format 1, as the first release stored them, open whole. Never write tests/format_1/ anew."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_agenteval.records import dump_run
from pytest_agenteval.results.store import Folder, to_json
from pytest_agenteval.results.summary import load_summary
from pytest_agenteval.suite.matching import leaves

KEPT = Path(__file__).parent / "format_1"
[EVALUATION] = KEPT.glob("results/2*")
STATUSES = {"books": "passed", "outage": "error", "shouts": "failed"}


def assert_whole(stored, read):
    assert [leaf for leaf in leaves(json.loads(stored)) if leaf not in list(leaves(json.loads(read)))] == []


def test_nothing_stored_is_lost_on_reading():
    folder = Folder.open(EVALUATION)
    assert {run.case_id: run.status for run in folder.runs()} == STATUSES
    for key in folder.plan.runs:
        assert_whole(folder.read(key), dump_run(folder.run(key)))
    assert_whole((EVALUATION / "summary.json").read_bytes(), to_json(load_summary(EVALUATION)))


@pytest.fixture
def old(project):
    folder = shutil.copytree(KEPT, project.root / "evals/demo")
    (folder / "demo.yaml").rename(folder / "suite.yaml")
    return project


def test_the_commands_read_it(old):
    assert "the first release" in old.agenteval("history", "evals/demo").out
    assert "50% → 50% on 2 paired cases" in old.agenteval("diff", EVALUATION.name, "latest").out
    page = old.agenteval("view", "--no-open").out.strip()
    assert "Booked for Friday" in (old.root / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("option", ["--eval-rescore", "--eval-resume", "--eval-replay"])
def test_todays_evaluation_builds_on_it(old, provider, option):
    provider.answer = lambda request: '{"reason": "It is", "score": 1}'
    assert old.pytest("evals", option, "latest", "--eval-baseline", "latest").code == 0
    assert [old.by_case()[id]["status"] for id in ("books", "shouts")] == ["passed", "failed"]
    assert old.summary()["baseline"]["candidates"][0]["paired"] == 2
