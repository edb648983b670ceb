"""Sets up .venv with pinned versions, then runs the example or the tests. It needs only Python.

python tasks.py example [pytest options]
python tasks.py test [pytest options]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "example": (
        ["--constraints", "requirements-dev.txt", "--editable", ".[example]"],
        ["examples/meal_plan"],
    ),
    "test": (
        ["--requirements", "requirements-dev.txt", "--editable", "."],
        ["-n", "auto", "--dist", "worksteal"],
    ),
}


def run(*command: object, folder: Path = ROOT) -> None:
    if code := subprocess.call([str(part) for part in command], cwd=folder):
        sys.exit(code)


def main(task: str = "", *options: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    packages, arguments = TASKS[task]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    run(PYTHON, "-m", "pip", "install", "--quiet", "uv")
    run(PYTHON, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", PYTHON, *packages)
    if task == "test" and (npm := shutil.which("npm")):
        run(npm, "install", "--silent", "--no-audit", "--no-fund", folder=ROOT / "tests/frameworks")
    run(PYTHON, "-m", "pytest", *arguments, *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
