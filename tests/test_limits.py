"""Past a stated limit comes a clear refusal, within a cap on memory and CPU time."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pytest_agenteval.errors import Invalid
from pytest_agenteval.suite import limits
from pytest_agenteval.suite.load import load_suite

CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)
runpy.run_module("pytest", run_name="__main__")
"""


def bomb(first, repeat):
    levels = (f"  a{level}: &a{level} {repeat % ', '.join([f'*a{level - 1}'] * 9)}" for level in range(1, 30))
    return "\n".join(["- input:", f"  a0: &a0 {first}", *levels]).replace("\n", "\n  ")


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)


def test_every_refusal_comes_within_the_caps(project):
    pytest.importorskip("resource")
    deep = 1_000_000
    chain = "".join(f"\n    a{level}: &a{level} [*a{level - 1}]" for level in range(1, 200))
    files = {
        "aliases.yaml": (bomb("[lol]", "[%s]"), "limit of 5,000,000 values"),
        "merges.yaml": (bomb("{k: v}", "{<<: [%s]}"), "limit of 5,000,000 values"),
        "text.yaml": (f"- input: [&a {'x' * deep}{', *a' * 1000}]", "limit of 5,000,000 values"),
        "chain.yaml": ("- input:\n    a0: &a0 []" + chain, "limit of 64 levels"),
        "brackets.yaml": ("[" * deep + "]" * deep, "limit of 64 levels"),
        "dashes.yaml": ("- " * deep + "x", "limit of 64 levels"),
        "deep.json": ("[" * deep + "]" * deep, "limit of 64 levels"),
        "deep.jsonl": ('{"input":' * 100 + "1" + "}" * 100, "limit of 64 levels"),
        "deep.csv": ("input" + ".a" * 1000 + "\n1", "limit of 64 levels"),
        "wide.csv": (",".join(f"c{n}" for n in range(20_000)) + "\n1", "limit of 16,384"),
        "many.csv": ("input\n" + "1\n" * 3_000_000, "limit of 1,000,000 cases"),
        "wrong.jsonl": ("{\n" * deep, "the rest of this file was not checked"),
        "attached.csv": ("files\nlarge.png", "limit of 50 MB"),
        "large.csv": ("", "limit of 500 MB"),
        "packed.xlsx": ("", "limit of 500 MB"),
    }
    for name, (content, _) in files.items():
        folder = project.write(f"evals/demo/{name}", content.encode()).parent
    sparse(folder / "large.png", 51_000_000)
    sparse(folder / "large.csv", 2_000_000_000)
    with (
        zipfile.ZipFile(folder / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines(bytes(1_000_000) for _ in range(501))
    project.suite(agent={"id": 7}, cases=list(files))

    command = [sys.executable, "-c", CAPPED, "evals"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, encoding="utf-8")
    lines = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 2
    assert len(lines) < 100
    for name, (_, message) in files.items():
        assert any(name in line and message in line for line in lines), name


@pytest.mark.parametrize(("name", "around"), [("c.yaml", 2), ("c.jsonl", 1)])
def test_nesting_is_taken_up_to_the_limit(project, name, around):
    def load(depth):
        record = '{"input": ' + "[" * depth + "]" * depth + "}"
        project.write(f"evals/demo/{name}", f"- {record}" if name == "c.yaml" else record)
        return load_suite(project.suite(agent={"id": 7}, cases=name))

    assert str(load(64 - around).cases[0].input).count("[") == 64 - around
    with pytest.raises(Invalid, match="limit of 64 levels"):
        load(65 - around)


def test_thousands_of_cases_may_share_an_anchor(project):
    shared = {f"key{number}": number for number in range(20)}
    text = f"- input: &shared {shared}\n" + "- input: {<<: *shared, own: 1}\n" * 5000
    project.write("evals/demo/c.yaml", text)
    cases = load_suite(project.suite(agent={"id": 7}, cases="c.yaml")).cases
    assert (len(cases), cases[-1].input) == (5001, shared | {"own": 1})


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = re.findall(r"^\|[^|]+\| ([\d,]+(?: MB)?)", manual, re.MULTILINE)
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert (f"{value // limits.MB} MB" if name.endswith("BYTES") else f"{value:,.0f}") in stated, name
