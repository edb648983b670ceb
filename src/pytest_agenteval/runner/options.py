"""The `--eval-*` options, checked."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Invalid, Problems

DEFAULT_PARALLEL = 100
MOST_PARALLEL = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    folder: Path  # where the command was typed
    models: list[str]
    variants: list[str]
    prompt_files: list[str]
    cases: list[str]
    tags: list[str]
    repeats: int | None
    budget: float | None
    min_pass_rate: float | None
    reports: str | None
    parallel: int | None
    baseline: str | None
    fail_on_regression: bool
    max_drop: float | None
    rerun_failed: str | None
    resume: str | None
    rescore: str | None
    replay: str | None
    note: str | None
    history: bool
    validate: bool
    results_dir: Path | None

    @property
    def gated(self) -> bool:
        return self.fail_on_regression or self.max_drop is not None


def read_options(given: argparse.Namespace, folder: Path, count: str | None) -> Options:
    """`count` is pytest-repeat's option, where that plugin owns it."""
    problems = Problems()

    def number(name: str, text: str | None, kind: Callable[[str], Any], low: int, high: float) -> Any:
        try:
            if text is None or (low <= kind(text) <= high and math.isfinite(kind(text))):
                return text and kind(text)
        except ValueError:
            pass
        wanted = "a whole number" if kind is int else "a number"
        span = f"from {low} to {high:g}" if high < math.inf else f"of {low} or more"
        problems.append(f'--eval-{name}: "{text}" is not {wanted} {span}')
        return None

    options = Options(
        folder=folder,
        models=given.eval_model or [],
        variants=given.eval_variant or [],
        prompt_files=given.eval_prompt_file or [],
        cases=given.eval_case or [],
        tags=[tag.casefold() for tag in given.eval_tag or []],
        repeats=number(
            "repeats", count if given.eval_repeats is None else given.eval_repeats, int, 1, 10_000
        ),
        budget=number("budget", given.eval_budget, float, 0, math.inf),
        min_pass_rate=number("min-pass-rate", given.eval_min_pass_rate, float, 0, 1),
        reports=given.eval_reports,
        parallel=number("parallel", given.eval_parallel, int, 1, MOST_PARALLEL),
        baseline=given.eval_baseline,
        fail_on_regression=given.eval_fail_on_regression,
        max_drop=number("max-drop", given.eval_max_drop, float, 0, 1),
        rerun_failed=given.eval_rerun_failed,
        resume=given.eval_resume,
        rescore=given.eval_rescore,
        replay=given.eval_replay,
        note=given.eval_note,
        history=given.eval_history,
        validate=given.eval_validate,
        results_dir=folder / given.eval_results_dir if given.eval_results_dir else None,
    )
    for name in ("baseline", "rerun_failed", "resume", "rescore", "replay"):
        if getattr(options, name) == "":  # as from a variable that CI did not set
            problems.append(f"--eval-{name.replace('_', '-')} is empty; give `latest`, an id or a path")
    if options.gated and options.baseline is None:
        problems.append("--eval-fail-on-regression and --eval-max-drop need --eval-baseline, to compare with")
    problems.raise_any()
    if sum(bool(source) for source in (options.resume, options.rescore, options.replay)) > 1:
        raise Invalid("--eval-resume, --eval-rescore and --eval-replay exclude one another; give one")
    return options
