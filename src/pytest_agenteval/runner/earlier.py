"""The earlier evaluations that options name: to compare with, resume, rescore, replay or pick cases from."""

from dataclasses import dataclass
from pathlib import Path

from pytest_agenteval.errors import Invalid, Problems, short_path
from pytest_agenteval.records import Plan
from pytest_agenteval.results.baseline import Comparison
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.store import Folder, find
from pytest_agenteval.results.summary import load_summary, unpassed_cases
from pytest_agenteval.runner.options import Options


@dataclass
class Earlier:
    comparison: Comparison | None = None
    unpassed: set[str] | None = None
    source: Folder | None = None  # of --eval-resume, --eval-rescore or --eval-replay


def look_up(results_dir: Path, suite: str, options: Options) -> Earlier:
    """Called before this evaluation has a folder, so that `latest` is the one before it."""
    earlier, problems = Earlier(), Problems()
    if options.rerun_failed:
        with problems.gather():
            summary = load_summary(find(results_dir, options.rerun_failed, suite))
            _check_suite(options.rerun_failed, summary.suite, suite)
            earlier.unpassed = unpassed_cases(summary)
    if source := options.resume or options.rescore or options.replay:
        with problems.gather():
            earlier.source = Folder.open(find(results_dir, source, suite))
            _check_suite(source, earlier.source.plan.suite, suite)
    if options.baseline:
        with problems.gather():
            baseline = load_summary(find(results_dir, options.baseline, suite))
            earlier.comparison = _comparison(baseline, options, earlier.source)
    problems.raise_any()
    return earlier


def _comparison(baseline: Summary, options: Options, source: Folder | None) -> Comparison:
    """Replayed runs get no test, and a gate that waits for one could never shut."""
    max_drop = options.max_drop
    if options.fail_on_regression and max_drop is None:
        if options.replay or (options.rescore and source and source.plan.mode == "replay"):
            max_drop = 0.0  # a replay has no noise, so any drop is a regression
        elif baseline.mode == "replay":
            raise Invalid(
                f"baseline {baseline.id}: its runs were replayed, so --eval-fail-on-regression has nothing to "
                "test against; name a live evaluation, or use --eval-max-drop"
            )
    return Comparison(baseline, options.fail_on_regression, max_drop)


def _check_suite(ref: str, theirs: str, ours: str) -> None:
    if theirs != ours:
        raise Invalid(
            f'"{ref}" is an evaluation of the suite "{theirs}", not of "{ours}"; run that suite alone'
        )


def inherit(plan: Plan, source: Folder) -> None:
    """Rescored runs were made by the agent and prompts of that time, and must not pass for today's."""
    before = source.plan
    plan.setup = before.setup | {"metrics": plan.setup["metrics"]}
    made_by = {candidate.name: candidate for candidate in before.candidates}
    plan.candidates = [made_by[candidate.name] for candidate in plan.candidates]
    if before.mode == "replay":
        plan.mode = "replay"


def check_resumable(plan: Plan, source: Folder) -> None:
    before, where = source.plan, short_path(source.path)
    if before.mode == "replay":
        raise Invalid(f"{where}: its runs were replayed, so they cannot stand beside live ones")
    if changed := [name for name, digest in plan.setup.items() if before.setup.get(name, digest) != digest]:
        raise Invalid(
            f"{where}: it cannot be resumed, since these have changed: {', '.join(changed)}; "
            "run afresh, or use --eval-rescore where only metrics changed"
        )
