"""Measures pytest-agenteval alone, at sizes far above the usual, and prints a Markdown table."""

import argparse
import json
import math
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import environments
import ours
from measure import Incomplete, Timing, machine, measure, table
from provider import Provider, Settings
from workloads import Workload

HEADER = ["Measure", "Wall s", "CPU s", "Peak MB", "Result"]
PROGRAMS = environments.programs("agenteval")
TIMEOUT_S = 1800
ANSWERED = {"type": "contains", "params": {"value": "answer"}}
Rows = Iterator[tuple[str, Timing | None, str]]


@dataclass
class Bench:
    scratch: Path
    size: float

    def sized(self, number: int) -> int:
        return math.ceil(number * self.size)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def suite(self, agent: str, cases: int, metric: dict = ANSWERED, **keys) -> Path:
        folder = self.folder()
        suite = {"agent": {"python": f"scale_agents:{agent}"}, "metrics": [metric], **keys}
        ours.write_suite(
            folder, suite, [{"id": f"case-{n:06}", "input": {"number": n}} for n in range(cases)]
        )
        return folder


def run(command: list, folder: Path, env: dict[str, str] | None = None, exit_code: int = 0) -> Timing:
    timing = measure(command, folder, env or {}, TIMEOUT_S)
    if timing.exit_code != exit_code:
        raise Incomplete(f"exit code {timing.exit_code}, not {exit_code}")
    return timing


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        raise Incomplete(f"{what}: {actual}, not {wanted}")


def evaluate(folder: Path, runs: int, *options: str, status: str = "passed") -> Timing:
    timing = run([*ours.PYTEST, *options], folder, exit_code=0 if status == "passed" else 1)
    expect(f"runs {status}", ours.read_candidate(folder)[status], runs)
    shutil.rmtree(ours.latest(folder))
    return timing


def many_runs(status: str, bench: Bench) -> Rows:
    metric = ANSWERED if status == "passed" else {"type": "contains", "params": {"value": "never said"}}
    first_ms = None
    for runs in map(bench.sized, (10_000, 100_000)):
        timing = evaluate(bench.suite("trivial", runs, metric), runs, status=status)
        run_ms = 1000 * timing.wall_s / runs
        growth = f", {run_ms / first_ms:.2f}× the row above" if first_ms else ""
        yield f"{runs:,} trivial runs, all {status}", timing, f"{run_ms:.2f} ms a run{growth}"
        first_ms = run_ms


def large_traces(bench: Bench) -> Rows:
    few, many = bench.sized(500), bench.sized(500) * 4
    before = evaluate(bench.suite("large_trace", few), few)
    yield f"{few:,} runs with a 1 MB trace", before, ""
    after = evaluate(bench.suite("large_trace", many), many)
    growth = f"{after.memory_mb - before.memory_mb:+.0f} MB for {many - few:,} MB more of traces"
    yield f"{many:,} runs with a 1 MB trace", after, growth


def collecting(bench: Bench) -> Rows:
    cases = bench.sized(100_000)
    folder = bench.suite("trivial", cases)
    timing = run([*ours.PYTEST, "--collect-only", "-q"], folder)
    expect("items listed", (folder / "output.txt").read_text().count("suite.yaml::case-"), cases)
    yield f"Collecting {cases:,} cases", timing, ""


def first_call(bench: Bench) -> Rows:
    cases, folder = bench.sized(10_000), bench.folder()
    ours.write_job(folder, Workload("", cases), ours.DIRECT)
    with Provider(Settings()) as provider:
        timing = run([*ours.PYTEST, "-k", f"case-{cases // 2:06}"], folder, provider.env)
    expect("requests", provider.count.answered, 4)
    waited_s = provider.count.first_request_at - timing.started_at
    yield f"`-k` picks one of {cases:,} cases", timing, f"first model call after {waited_s:.2f} s"


def cpu_bound(bench: Bench) -> Rows:
    runs, metric = bench.sized(600), {"type": "scale_agents:cpu_bound"}
    rounds = [
        [evaluate(bench.suite("trivial", runs, metric), runs, "-n", workers) for workers in "02"]
        for _ in range(3)
    ]
    rounds.sort(key=lambda pair: pair[0].wall_s / pair[1].wall_s)
    least, middle, most = (f"{alone.wall_s / shared.wall_s:.2f}×" for alone, shared in rounds)
    yield f"{runs:,} runs with a CPU-bound metric", rounds[1][0], ""
    yield "The same with `-n 2`", rounds[1][1], f"{middle} as fast ({least} to {most})"


def diff(repeats: int, bench: Bench) -> Rows:
    cases = bench.sized(100_000 // repeats)
    folder = bench.suite("noisy", cases, repeats=repeats, min_pass_rate=0)
    evaluations = []
    for seed in "12":
        run(ours.PYTEST, folder, {"SEED": seed})
        candidate = ours.read_candidate(folder)
        expect("runs scored", candidate["passed"] + candidate["failed"], cases * repeats)
        evaluations.append(ours.latest(folder))
    timing = run([PROGRAMS / "agenteval", "diff", *evaluations], folder)
    expect("the diff names the candidate", "agent/default" in (folder / "output.txt").read_text(), True)
    yield f"`agenteval diff` of two evaluations of {cases * repeats:,} runs ({cases:,} cases)", timing, ""


def capture(bench: Bench) -> Rows:
    """The difference is small beside the noise, so short stretches with and without take turns."""
    rounds, questions, folder = bench.sized(50) + 1, 10, bench.folder()
    calls = 3 * questions
    case = {"id": "probe", "input": {"rounds": rounds, "questions": questions}}
    ours.write_suite(folder, {"agent": {"python": "capture_probe:probe"}}, [case])
    with Provider(Settings()) as provider:
        run(ours.PYTEST, folder, provider.env)
    expect("requests", provider.count.answered, 2 * rounds * calls)
    expect("calls captured", ours.read_candidate(folder)["metrics"]["llm_calls"]["value"], rounds * calls)
    [stored] = ours.latest(folder).glob("runs/*.json")
    pairs = json.loads(stored.read_text())["output"][1:]  # the first pays for imports
    bare = 1000 * statistics.median(off for off, _ in pairs) / calls
    added = 1000 * statistics.median(on - off for off, on in pairs) / calls
    yield "Capturing a call of OpenAI's SDK", None, f"{added:+.2f} ms of CPU, on the SDK's own {bare:.2f}"


def no_suite(bench: Bench) -> Rows:
    folder = bench.folder()
    (folder / "test_it.py").write_text("def test_it(): pass")
    pytest = [PROGRAMS / "pytest", "-q"]
    pairs = [
        (run([*pytest, "-p", "no:agenteval"], folder).wall_s, run(pytest, folder).wall_s)
        for _ in range(bench.sized(40))
    ]
    bare = 1000 * statistics.median(off for off, _ in pairs)
    added = 1000 * statistics.median(on - off for off, on in pairs)
    yield "A project with one test and no suite", None, f"{added:+.0f} ms, on pytest's own {bare:.0f}"


def html(bench: Bench) -> Rows:
    if not (chromium := shutil.which("chromium")):
        raise Incomplete("chromium is not on the PATH")
    script = [environments.programs("browser") / "python", ours.JOBS / "open_report.py", chromium]
    for runs in map(bench.sized, (100, 10_000, 100_000)):
        folder = bench.suite("noisy", runs, min_pass_rate=0)
        run(ours.PYTEST, folder, {"SEED": "1"})
        page = ours.latest(folder) / "report.html"
        run([*script, page.as_uri()], folder)
        opened_s = float((folder / "output.txt").read_text())
        yield (
            f"Opening `report.html` of {runs:,} runs",
            None,
            f"{opened_s:.2f} s; {page.stat().st_size / 1e6:.1f} MB",
        )


MEASURES = {
    "passing": partial(many_runs, "passed"),
    "failing": partial(many_runs, "failed"),
    "traces": large_traces,
    "collect": collecting,
    "first-call": first_call,
    "cpu-bound": cpu_bound,
    "diff": partial(diff, 1),
    "diff-repeats": partial(diff, 5),
    "capture": capture,
    "no-suite": no_suite,
    "html": html,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--size", type=float, default=1, help="multiply the number of cases by this")
    options = parser.parse_args()
    if options.size <= 0:
        parser.error("--size must be above 0")
    environments.prepare(["agenteval", *(["browser"] if "html" in options.measures else [])])

    lines, broken = [], False
    for name in options.measures:
        bench = Bench(Path(tempfile.mkdtemp(prefix=f"agenteval-{name}-")), options.size)
        try:
            for title, took, result in MEASURES[name](bench):
                figures = (
                    [f"{took.wall_s:.2f}", f"{took.cpu_s:.2f}", f"{took.memory_mb:,.0f}"] if took else []
                )
                lines.append([title, *(figures or [""] * 3), result])
                print(*lines[-1], sep="  ", file=sys.stderr)
        except Incomplete as error:
            broken = True
            lines.append([name, "", "", "", f"no figure: {error}"])
            print(f"{name}: {error}; see output.txt under {bench.scratch}", file=sys.stderr)
        else:
            shutil.rmtree(bench.scratch)
    print(f"{table(HEADER, lines)}\n\n{machine()}.")
    sys.exit(1 if broken else 0)


if __name__ == "__main__":
    main()
