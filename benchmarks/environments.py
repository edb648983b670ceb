"""Installs each tool apart, then moves the benchmark into a network namespace that has only loopback."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pytest-agenteval" / "benchmarks"
ISOLATED = "AGENTEVAL_BENCHMARK_ISOLATED"

OPENAI = "openai==3.77.0"  # the same SDK for all, since they run the same agent on it
PACKAGES = {
    "agenteval": [str(PROJECT), OPENAI],
    "browser": ["playwright==1.66.1"],
    "floor": ["aiohttp==3.14.5"],
    "promptfoo": ["promptfoo@0.126.0", "node@24.24.0"],  # it needs Node 22.22 or later
    "deepeval": ["deepeval==4.3.1", OPENAI],
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0", OPENAI],
    "inspect": ["inspect-ai==0.3.299", OPENAI],
}


def programs(name: str) -> Path:
    return CACHE / name / ("node_modules/.bin" if name == "promptfoo" else "bin")


def prepare(names: Iterable[str]) -> None:
    """Installs, and starts this script again without a network. Only that second start returns."""
    if ISOLATED in os.environ:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            sys.exit("The network namespace has more than loopback; nothing was run.")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    names = sorted(set(names))
    for program in ["uv", "unshare", "ip", *(["npm"] if "promptfoo" in names else [])]:
        if not shutil.which(program):
            sys.exit(f"The benchmarks need Linux and `{program}` on the PATH; see docs/performance.md.")
    for name in names:
        install(name)
    command = ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv]
    os.execvpe(command[0], command, os.environ | {ISOLATED: "1"})


def install(name: str) -> None:
    """A peer is installed once for its pinned versions; this project anew each time, as the tree stands."""
    folder, packages = CACHE / name, PACKAGES[name]
    stamp, wanted = folder / "installed.txt", " ".join([sys.version, *packages])
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
    elif name != "agenteval":
        return
    print(f"Installing {name} in {folder}", file=sys.stderr)
    if name == "promptfoo":
        quiet = ["--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", folder, *quiet, *packages], check=True, stdout=2)
    else:
        subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True)
        options = ["--exact", "--compile-bytecode", "--reinstall-package", "pytest-agenteval"]
        subprocess.run(["uv", "pip", "install", "-q", "-p", folder, *options, *packages], check=True)
    stamp.write_text(wanted)
