"""Results folders: their names, `latest`, and what a killed evaluation leaves."""

import json
import os
import threading

import pathvalidate
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agenteval.errors import Invalid
from pytest_agenteval.records import (
    CandidateInfo,
    Case,
    Key,
    Measurement,
    ModelCall,
    Plan,
    Run,
    Trace,
    dump_run,
)
from pytest_agenteval.results.store import Folder, find, light, run_file
from pytest_agenteval.results.summary import load_summary, unpassed_cases

AWKWARD = [
    "Soup",
    "soup",
    "a/b",
    "a:b",
    "a-b",
    "../x",
    "CON",
    "nul.txt",
    "x" * 300,
    "x" * 301,
    "é",
    "ü",
    "\ud83d",
    " ",
    ".",
]


def plan(ids=("a",), suite="demo", candidate="org/m:7b/default"):
    return Plan(
        suite=suite,
        candidates=[CandidateInfo(candidate, "m", "default")],
        metrics=[],
        runs=[Key(id, candidate, 1) for id in ids],
        fingerprints=dict.fromkeys(ids, "f"),
    )


def store(folder, key, status="passed", **more):
    folder.add(key, dump_run(Run(case=Case(key.case_id), candidate=key.candidate, status=status, **more)))


@given(
    st.lists(st.builds(Key, st.text() | st.sampled_from(AWKWARD), st.text(), st.integers(1, 3)), unique=True)
)
def test_file_names_are_valid_on_windows_and_distinct_in_any_letter_case(keys):
    names = [run_file(key).removeprefix("runs/") for key in keys]
    assert len({name.casefold() for name in names}) == len(keys)
    for name in names:
        pathvalidate.validate_filename(name, platform="universal", max_len=120)
        assert name.isascii()


def test_awkward_ids_come_back_from_files_inside_the_folder(tmp_path):
    folder = Folder.create(tmp_path / "results", plan(AWKWARD))
    for key in folder.plan.runs:
        store(folder, key)
    assert len(list((folder.path / "runs").iterdir())) == len(AWKWARD)
    assert [run.case_id for run in Folder.open(folder.path).runs()] == AWKWARD
    assert (tmp_path / "results" / ".gitignore").read_text() == "*\n"


def test_evaluations_begun_at_once_get_a_folder_each_and_ids_sort_by_time(tmp_path):
    first = Folder.create(tmp_path, plan())
    folders = []
    threads = [
        threading.Thread(target=lambda: folders.append(Folder.create(tmp_path, plan()))) for _ in range(20)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    ids = {folder.id for folder in folders}
    assert len(ids) == 20
    assert first.id < min(ids)
    assert find(tmp_path, "latest").name == (tmp_path / "latest").resolve().name == max(ids)


def test_latest_resolves_on_a_file_system_without_symlinks(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)
    Folder.create(tmp_path, plan())
    newest = Folder.create(tmp_path, plan())
    assert (tmp_path / "latest").read_text().strip() == newest.id
    assert find(tmp_path, "latest") == find(tmp_path / "elsewhere", str(tmp_path / "latest")) == newest.path


def test_a_path_through_latest_keeps_its_meaning_when_a_new_evaluation_begins(tmp_path):
    old = Folder.create(tmp_path, plan())
    found = find(tmp_path, str(tmp_path / "latest"))
    Folder.create(tmp_path, plan())
    assert Folder.open(found).id == old.id == find(tmp_path, old.id).name


def test_a_discarded_evaluation_hands_latest_back(tmp_path):
    first, second = Folder.create(tmp_path, plan()), Folder.create(tmp_path, plan())
    second.discard()
    assert (tmp_path / "latest").resolve() == first.path
    first.discard()
    assert [path.name for path in tmp_path.iterdir()] == [".gitignore"]


def test_suites_that_share_a_folder_each_have_their_own_latest(tmp_path):
    ours = Folder.create(tmp_path, plan(suite="ours"))
    Folder.create(tmp_path, plan(suite="theirs"))
    assert find(tmp_path, "latest", "ours") == ours.path


@pytest.mark.parametrize(
    ("ref", "said"), [("latest", "no earlier evaluation"), ("nope", '"nope" is not'), ("", "is not")]
)
def test_an_unknown_evaluation_is_invalid(tmp_path, ref, said):
    with pytest.raises(Invalid, match=said):
        find(tmp_path, ref)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not an evaluation"),
        ("[1]", "not an evaluation"),
        ('{"format_version": 1}', "suite"),
        ('{"format_version": 99}', "upgrade"),
    ],
)
def test_a_file_that_is_no_summary_is_invalid(tmp_path, text, said):
    (tmp_path / "baseline.json").write_text(text)
    with pytest.raises(Invalid, match=f"baseline.json: .*{said}"):
        load_summary(tmp_path / "baseline.json")


def test_a_write_that_fails_leaves_the_earlier_file_and_no_draft(tmp_path):
    folder = Folder.create(tmp_path, plan())
    folder.write("summary.json", "{}")

    def fill_the_disk():
        with folder.writing("summary.json") as file:
            file.write('{"half')
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        fill_the_disk()
    assert json.loads((folder.path / "summary.json").read_text()) == {}
    assert sorted(path.name for path in folder.path.iterdir()) == ["plan.json", "runs", "summary.json"]


def test_a_killed_evaluation_is_summed_up_from_its_runs_and_has_no_verdict(tmp_path):
    folder = Folder.create(tmp_path, plan(["a", "b", "c"]))
    store(folder, folder.plan.runs[0], spent_usd=0.25)
    store(folder, folder.plan.runs[1], "failed", spent_usd=0.5)
    summary = load_summary(find(tmp_path, "latest"))
    assert (summary.status, summary.verdict, summary.spent_usd) == ("interrupted", None, 0.75)
    assert [(each.passed, each.failed, each.not_run) for each in summary.candidates] == [(1, 1, 1)]
    assert unpassed_cases(summary) == {"b", "c"}


def test_what_stays_in_memory_of_a_huge_run_is_small():
    huge = "x" * 1_000_000
    run = Run(
        case=Case("a", {"text": huge}, {"output": huge, "failure_code": "no"}),
        candidate="c",
        output=[huge],
        metrics={"m": Measurement(0.5, False, reason=huge, details={"d": huge})},
        trace=Trace(steps=[ModelCall(model="m", request={"r": huge})], printed=huge),
    )
    kept = light(run)
    assert len(repr(kept)) < 10_000
    assert (kept.metrics["m"].value, kept.metrics["m"].passed, kept.case.expected["failure_code"]) == (
        0.5,
        False,
        "no",
    )
    assert run.metrics["m"].reason == huge
