"""Confusion matrices, against scikit-learn."""

import csv
import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from pytest_agenteval.results.confusion import cross

LABELS = ["a", "b", "c", "d"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@given(st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from([*LABELS, "z", None])), min_size=1))
def test_every_score_is_scikit_learns(answers):
    ours = cross(Counter(answers), LABELS)
    expected, actual = (
        [each for each, _ in answers],
        [each if each in LABELS else "other" for _, each in answers],
    )
    columns = LABELS + ["other"] * ("other" in actual)
    used = [label for label in LABELS if label in expected + actual]
    assert ours.matrix == sklearn.confusion_matrix(expected, actual, labels=columns).tolist()[: len(LABELS)]
    assert ours.accuracy == pytest.approx(sklearn.accuracy_score(expected, actual))
    scores = sklearn.precision_recall_fscore_support(expected, actual, labels=used, zero_division=0)
    assert ours.macro_f1 == pytest.approx(scores[2].mean())
    for label, *theirs in zip(used, *scores, strict=True):
        each = ours.by_label[label]
        assert [each.precision or 0, each.recall or 0, each.f1, each.support] == pytest.approx(theirs)
    if len({*expected, *actual}) == 1:
        assert ours.kappa is None
    else:
        assert ours.kappa == pytest.approx(sklearn.cohen_kappa_score(expected, actual))


def test_banking77_gives_scikit_learns_figures_and_short_reports(project, public_data):
    file = public_data / "banking77" / "test.csv"
    with open(file, encoding="utf-8", newline="") as text:
        expected = [row["category"] for row in csv.DictReader(text)]
    labels, rng = sorted(set(expected)), random.Random(0)
    actual = [label if rng.random() < 0.7 else rng.choice(labels) for label in expected]
    actual = ["card_linking" if label == "card_arrival" else label for label in actual]
    lines = (json.dumps({"case_id": f"test-{n}", "output": label}) for n, label in enumerate(actual, 1))
    project.write("evals/demo/runs.jsonl", "\n".join(lines))
    project.suite(
        agent={"recorded": "runs.jsonl"},
        cases={"file": str(file), "columns": {"text": "input.text", "category": "expected.output"}},
        metrics=[{"name": "intent", "type": "classification"}],
        min_pass_rate=0,
    )
    outcome = project.pytest("evals", "-q", "--tb=no", "-rN")
    assert outcome.code == 0

    ours = project.summary()["candidates"][0]["confusion"]["intent"]
    assert ours["labels"] == labels
    assert ours["matrix"] == sklearn.confusion_matrix(expected, actual).tolist()
    assert ours["macro_f1"] == pytest.approx(sklearn.f1_score(expected, actual, average="macro"))
    assert ours["kappa"] == pytest.approx(sklearn.cohen_kappa_score(expected, actual))
    cells = {(row["expected"], row["actual"]): int(row["count"]) for row in project.rows("confusion.csv")}
    assert len(cells) == 77 * 77
    assert +Counter(cells) == Counter(zip(expected, actual, strict=True))

    report = project.read("report.md")
    assert report.split("Most confused:")[1].split("\n")[4].startswith("| card_arrival | card_linking |")
    assert len(report.splitlines()) < 250
    assert len(outcome.out.splitlines()) < 120


def test_stray_answers_crashes_and_expected_failures_each_have_their_cell(project):
    project.write(
        "evals/demo/agent.py",
        """
        from pytest_agenteval import AgentFailure

        def answer(say: str):
            if say.startswith("!"):
                raise AgentFailure(say[1:])
            return say
        """,
    )
    said = [("cat", "cat"), ("cat", "dog"), ("dog", "a dog, I think"), ("dog", "!tired")]
    cases = [{"input": {"say": say}, "expected": {"output": label}} for label, say in said]
    cases += [{"input": {"say": say}, "expected": {"failure_code": "refused"}} for say in ("!refused", "cat")]
    metric = {"name": "pet", "type": "classification", "params": {"labels": ["dog", "cat"]}}
    project.suite(agent={"python": "agent:answer"}, cases=cases, metrics=[metric])
    outcome = project.pytest("evals")
    pet, code = (project.summary()["candidates"][0]["confusion"][name] for name in ("pet", "failure_code"))
    assert (pet["columns"], pet["matrix"], pet["accuracy"]) == (
        ["dog", "cat", "(other)"],
        [[0, 0, 2], [1, 1, 0]],
        0.25,
    )
    assert (code["labels"], code["matrix"]) == (
        ["none", "refused", "tired"],
        [[3, 0, 1], [1, 1, 0], [0, 0, 0]],
    )
    assert "accuracy 25%" in outcome.out
    assert "the agent answered, where it should have ended with refused" in outcome.out
