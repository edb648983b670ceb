"""A user's project in a scratch folder, and the commands that they type in it."""

import csv
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml

# A user has our dependencies' plugins. The many others in the test environment load only on request.
PLUGINS = "-p agenteval -p xdist -p pytest_jsonreport"


@dataclass
class Outcome:
    code: int
    out: str  # stdout and stderr together


class Project:
    def __init__(self, root: Path):
        self.root = root
        inherited = ("PYTEST_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "COV_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": PLUGINS, "COLUMNS": "160"}
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip().encode()
        )
        return path

    def suite(self, text=None, folder="demo", **keys):
        """Write evals/<folder>/suite.yaml, from its text or its keys."""
        return self.write(f"evals/{folder}/suite.yaml", text or yaml.safe_dump(keys, sort_keys=False))

    def start(self, *args, module="pytest"):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def pytest(self, *args, module="pytest", timeout=300):
        with self.start(*args, module=module) as process:
            try:
                out, _ = process.communicate(timeout=timeout)
            finally:
                process.kill()
        print(out)  # shown when the test fails
        return Outcome(process.returncode, out)

    def agenteval(self, *args):
        return self.pytest(*args, module="pytest_agenteval")

    def evaluations(self, folder="demo"):
        """Results folders, oldest first."""
        found = (self.root / "evals" / folder / "results").glob("2*/")
        return sorted(found, key=lambda path: path.stat().st_mtime_ns)

    def latest(self, folder="demo"):
        return (self.root / "evals" / folder / "results" / "latest").resolve()

    def read(self, name, folder="demo"):
        return (self.latest(folder) / name).read_text(encoding="utf-8-sig")

    def summary(self, folder="demo"):
        return json.loads(self.read("summary.json", folder))

    def rows(self, name="results.csv", folder="demo"):
        with open(self.latest(folder) / name, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def runs(self, folder="demo"):
        """The stored runs, ordered by case id, candidate and repeat."""
        runs = [json.loads(path.read_bytes()) for path in (self.latest(folder) / "runs").glob("*.json")]
        return sorted(runs, key=lambda run: (run["case_id"], run["candidate"], run["repeat"]))

    def by_case(self, folder="demo"):
        return {run["case_id"]: run for run in self.runs(folder)}
