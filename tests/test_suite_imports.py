"""`module:name` in a suite finds the code beside that suite."""

import pytest

AGENT = """
import tools
from lib.inner import NAME

async def answer():
    import late
    return f"{tools.NAME} {NAME} {late.NAME}"
"""


def write_suite(project, folder, **keys):
    project.write(f"evals/{folder}/agent.py", AGENT)
    for module in ("tools", "lib/inner", "late"):
        project.write(f"evals/{folder}/{module}.py", f"NAME = {folder!r}")
    project.suite(folder=folder, **{"agent": {"python": "agent:answer"}, "cases": [{"id": "one"}]} | keys)


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_suites_with_modules_of_the_same_names_each_get_their_own(project, options):
    for folder in "abc":
        write_suite(project, folder)
    project.write("evals/b/conftest.py", "import agent")
    assert project.pytest("evals", *options).code == 0
    assert [project.runs(folder)[0]["output"] for folder in "abc"] == ["a a a", "b b b", "c c c"]


def test_a_suite_without_the_module_gets_the_projects_and_a_case_file_gets_its_suites(project):
    write_suite(project, "a")
    project.write("pytest.ini", "[pytest]\npythonpath = src")
    project.write("src/agent.py", "def answer(): return 'project'")
    project.write("evals/b/checks.py", "def length(run) -> int: return len(run.output)")
    project.write("evals/shared.yaml", "- metrics: [{type: 'checks:length'}]")
    project.suite(folder="b", agent={"python": "agent:answer"}, cases="../shared.yaml")
    assert project.pytest("evals").code == 0
    [run] = project.runs("b")
    assert (run["output"], run["metrics"]["length"]["value"]) == ("project", 7)


def test_an_import_that_fails_is_invalid_with_its_cause(project):
    write_suite(project, "a")
    wrong = {
        "agent:answer": 'there is no module "agent"',  # the first suite's is not borrowed
        "mine:anwser": 'mine has no "anwser"; did you mean "answer"',
        "mnie:answer": 'did you mean "mine"',
        "mine.py:answer": "write module:name",
        "mine.answer": "write module:name",
        "broken:answer": "broken.py:2: ModuleNotFoundError: No module named 'absent'",
        "exits:answer": "SystemExit: 3",
        "json:answer": 'the installed module "json" hides the one in this folder',
    }
    for number, reference in enumerate(wrong):
        project.write(f"evals/b{number}/mine.py", "def answer(): ...")
        project.write(f"evals/b{number}/broken.py", "import os\nimport absent")
        project.write(f"evals/b{number}/exits.py", "raise SystemExit(3)")
        project.suite(folder=f"b{number}", agent={"python": reference}, cases=[{"id": "one"}])
    project.write(f"evals/b{number}/json.py", "def answer(): ...")
    outcome = project.pytest("evals")
    assert outcome.code == 2
    lines = outcome.out.replace("\\", "/").splitlines()
    for number, message in enumerate(wrong.values()):
        assert any(f"b{number}/suite.yaml:2: " in line and message in line for line in lines), message
