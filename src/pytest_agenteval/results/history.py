"""history.jsonl: a line for each candidate of each evaluation."""

import json
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from pytest_agenteval.records import Plan
from pytest_agenteval.results.figures import HistoryEntry, Summary
from pytest_agenteval.results.store import to_json

FILE = "history.jsonl"


def append_history(results_dir: Path, summary: Summary) -> None:
    commit = _git_commit(Path(summary.path).parent)
    cut_off = summary.lost_calls and summary.status != "completed"  # with calls in flight
    entries = [
        HistoryEntry(
            id=summary.id,
            suite=summary.suite,
            candidate=candidate.name,
            model=candidate.model,
            git_commit=commit,
            note=summary.note,
            prompt_hash=candidate.prompt_hash,
            mode=summary.mode,
            status=summary.status,
            verdict=summary.verdict,
            runs=candidate.made,
            errors=candidate.errors,
            pass_rate=candidate.pass_rate,
            pass_rate_interval=candidate.pass_rate_interval,
            cost_usd=None if summary.unpriced_calls or cut_off else candidate.spent_usd,
        )
        for candidate in summary.candidates
    ]
    lines = "".join(map(to_json, entries)).encode("utf-8", "backslashreplace")
    # One unbuffered write to the end, so that two evaluations' lines do not mix.
    with open(results_dir / FILE, "a+b", buffering=0) as file:
        file.seek(max(file.tell() - 1, 0))
        torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * torn + lines)


def _git_commit(folder: Path) -> str | None:
    try:
        command = ["git", "-C", str(folder) if folder.is_dir() else ".", "rev-parse", "HEAD"]
        git = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.decode().strip()


def read_history(results_dir: Path, suite: str | None = None) -> list[HistoryEntry]:
    """Oldest first. A line that a full disk or a merge has spoilt is passed over."""
    try:
        lines = (results_dir / FILE).read_bytes().splitlines()
    except FileNotFoundError:
        return []
    entries = []
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):
            data = json.loads(line)
            entries.append(
                HistoryEntry(**{k: data[k] for k in HistoryEntry.__dataclass_fields__ if k in data})
            )
    return sorted((each for each in entries if suite in (None, each.suite)), key=lambda each: str(each.id))


def estimate_cost(results_dir: Path, plan: Plan) -> float | None:
    """By what a run cost when each candidate, or else its model, last ran. None if one of them never has."""
    by_name, by_model = {}, {}
    for entry in read_history(results_dir, plan.suite):
        # An error run stops early and costs little, so it says nothing of what a whole one costs.
        if entry.mode == plan.mode and entry.cost_usd is not None and entry.runs > entry.errors:
            each = entry.cost_usd / (entry.runs - entry.errors)
            by_name[entry.candidate, entry.model] = by_model[entry.model] = each
    planned = Counter(key.candidate for key in plan.runs)
    total = 0.0
    for info in plan.candidates:
        if planned[info.name]:
            if info.model not in by_model:
                return None
            total += planned[info.name] * by_name.get((info.name, info.model), by_model[info.model])
    return total
