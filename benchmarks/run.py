"""Runs pytest-agenteval and its peers on the same job, and prints a Markdown table."""

import argparse
import dataclasses
import math
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import environments
from measure import Incomplete, machine, measure, table
from provider import Provider, Settings
from tools import TOOLS, Tool
from workloads import PEERS, WORKLOADS, Workload

HEADER = ["Workload", "Tool", "Wall s", "CPU s", "Peak MB", "Lost cases", "Answered", "429s"]
RATIOS = ["Fastest peer ÷ ours", "Ours ÷ limit"]


@dataclass(frozen=True)
class Result:
    wall_s: float
    cpu_s: float
    memory_mb: float
    lost: int
    answered: int
    refused: int


def run_once(tool: Tool, workload: Workload, folder: Path, home: Path, timeout_s: float) -> Result:
    folder.mkdir(parents=True)
    command = tool.prepare(folder, workload)
    settings = Settings(
        workload.latency_s,
        workload.capacity,
        workload.tool_calls_per_turn,
        workload.calls_per_case,
        tool.verdict,
    )
    with Provider(settings) as provider:
        timing = measure(command, folder, provider.env | tool.env | {"HOME": str(home)}, timeout_s)
    count = provider.count
    try:
        passed = tool.passed(folder)
    except FileNotFoundError:
        raise Incomplete(f"exit code {timing.exit_code} and no results") from None
    if passed > count.whole_cases:
        raise Incomplete(f"reports {passed} passes, but the provider saw {count.whole_cases} whole cases")
    if workload.parallel and count.most_in_flight > workload.parallel:
        raise Incomplete(f"had {count.most_in_flight} requests in flight")
    # Only a refusal excuses a lost case or a repeated request. Without one, the job is set up wrongly.
    requests = workload.cases * workload.calls_per_case
    if not count.refused and (passed, count.answered) != (workload.cases, requests):
        raise Incomplete(f"passed {passed} of {workload.cases} with {count.answered} requests of {requests}")
    lost = workload.cases - passed
    return Result(timing.wall_s, timing.cpu_s, timing.memory_mb, lost, count.answered, count.refused)


def run_workload(name: str, workload: Workload, options, scratch: Path) -> dict[str, Result | Incomplete]:
    """The tools take turns, so that a slow minute on the machine does not fall on one of them."""
    repeats: dict[str, list[Result]] = {tool: [] for tool in workload.tools if tool in options.tools}
    broken: dict[str, Incomplete] = {}
    for repeat in range(options.repeat):
        for tool in [tool for tool in repeats if tool not in broken]:
            folder, home = scratch / name / f"{tool}-{repeat + 1}", scratch / "homes" / tool
            try:
                if not home.exists():  # a first start fills the disk cache, and promptfoo makes its database
                    home.mkdir(parents=True)
                    run_once(TOOLS[tool], WORKLOADS["one"], home / "warm-up", home, options.timeout)
                repeats[tool].append(run_once(TOOLS[tool], workload, folder, home, options.timeout))
                print(f"{name}, {tool}: {repeats[tool][-1].wall_s:.2f} s", file=sys.stderr)
            except Incomplete as error:
                broken[tool] = error
                print(f"{name}, {tool}: {error}", file=sys.stderr)
    return {tool: broken.get(tool) or median(results) for tool, results in repeats.items()}


def median(results: list[Result]) -> Result:
    """Each figure's median; but the worst loss, since a tool that loses cases now and then does lose them."""
    middle = Result(*map(statistics.median, zip(*map(dataclasses.astuple, results), strict=True)))
    return dataclasses.replace(middle, lost=max(result.lost for result in results))


def rows(workload: Workload, results: dict[str, Result | Incomplete]) -> list[list[str]]:
    whole = {
        tool: each.wall_s for tool, each in results.items() if isinstance(each, Result) and not each.lost
    }
    fastest = min((tool for tool in whole if tool in PEERS), key=whole.get, default=None)
    limit_s = workload.waiting_s or whole.get("floor")
    lines = []
    for tool, result in results.items():
        line = ["" if lines else workload.title, TOOLS[tool].label]
        if isinstance(result, Incomplete):
            line.append(f"no figure: {result}")
        else:
            line += [f"{result.wall_s:.2f}", f"{result.cpu_s:.2f}"]
            line += [f"{n:,.0f}" for n in (result.memory_mb, result.lost, result.answered, result.refused)]
        if tool in whole and TOOLS[tool].environment == "agenteval":
            line.append(f"{whole[fastest] / whole[tool]:.2f}× ({TOOLS[fastest].label})" if fastest else "")
            line.append(f"{whole[tool] / limit_s:.2f}× ({limit_s:.2f} s)" if limit_s else "")
        lines.append(line)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--repeat", type=int, default=1, help="give the median of this many runs")
    parser.add_argument("--size", type=float, default=1, help="multiply the number of cases by this")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one tool on one workload")
    parser.add_argument("--keep", action="store_true", help="keep each tool's files and output")
    options = parser.parse_args()
    if min(options.repeat, options.size, options.timeout) <= 0:
        parser.error("--repeat, --size and --timeout must be above 0")
    environments.prepare(TOOLS[tool].environment for tool in options.tools)

    scratch = Path(tempfile.mkdtemp(prefix="agenteval-benchmark-"))
    lines, broken = [], False
    for name in dict.fromkeys(options.workloads):
        workload = dataclasses.replace(WORKLOADS[name], cases=math.ceil(WORKLOADS[name].cases * options.size))
        results = run_workload(name, workload, options, scratch)
        lines += rows(workload, results)
        broken |= any(isinstance(result, Incomplete) for result in results.values())
    print(table(HEADER + RATIOS, lines))
    print(f"\n{machine()}; {f'median of {options.repeat} runs' if options.repeat > 1 else 'one run each'}.")
    if broken or options.keep:
        print(f"Each tool's files and output.txt are in {scratch}", file=sys.stderr)
    else:
        shutil.rmtree(scratch)
    sys.exit(1 if broken else 0)


if __name__ == "__main__":
    main()
