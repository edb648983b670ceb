"""The package as users get it: built, and installed away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_with_only_its_own_dependencies_it_runs_the_starter(
    project, repository, tmp_path_factory, source
):
    home = tmp_path_factory.mktemp("installed")
    package = f"git+{repository.as_uri()}"
    if source == "wheel":  # by way of the source distribution
        subprocess.run([*UV, "build", "--out-dir", home / "dist", repository], check=True)
        [package] = (home / "dist").glob("*.whl")
    subprocess.run([*UV, "venv", "--python", sys.executable, home / "venv"], check=True)
    pinned = ["--constraints", ROOT / "requirements-dev.txt"]
    subprocess.run([*UV, "pip", "install", "--python", home / "venv", *pinned, package], check=True)

    programs = home / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    env = {name: value for name, value in project.env.items() if not name.startswith(("PYTEST_", "PYTHON"))}
    for program, *arguments in (["agenteval", "init"], ["pytest", "evals/"]):
        subprocess.run([programs / program, *arguments], cwd=project.root, env=env, check=True)

    assert project.summary("starter")["candidates"][0]["passed"] == 6
    assert next((home / "venv").rglob("site-packages/pytest_agenteval/py.typed"), None)
    page = project.read("report.html", "starter")
    for part in (ROOT / "src/pytest_agenteval/reports/html_page").glob("*.[cj]s*"):
        assert max(part.read_text(encoding="utf-8").splitlines(), key=len) in page, part.name
