"""Turns an evaluation's runs into its Summary, and reads a stored one back."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_agenteval.records import Ending, MetricInfo, Plan, Run
from pytest_agenteval.redaction import redact
from pytest_agenteval.results.aggregates import aggregates, confusions, measurements
from pytest_agenteval.results.baseline import Comparison, compare
from pytest_agenteval.results.candidates import rank, tally
from pytest_agenteval.results.causes import group_runs
from pytest_agenteval.results.confusion import MOST_LABELS
from pytest_agenteval.results.figures import Summary as Summary
from pytest_agenteval.results.lightening import light
from pytest_agenteval.results.store import Folder, read_record
from pytest_agenteval.results.verdict import decide
from pytest_agenteval.results.wording import count, some


def in_plan_order(plan: Plan, runs: list[Run]) -> list[Run]:
    """Each planned run once, whatever order they ended in."""
    by_key = {run.key: run for run in runs}
    return [by_key[key] for key in plan.runs if key in by_key]


def summarize(
    id: str, plan: Plan, runs: list[Run], ending: Ending, comparison: Comparison | None = None
) -> Summary:
    runs = in_plan_order(plan, runs)
    made: dict[str, list[Run]] = {info.name: [] for info in plan.candidates}
    for run in runs:
        if run.status != "not_run":
            made[run.candidate].append(run)
    groups = group_runs(runs)
    unknown_calls = ending.unpriced_calls + ending.lost_calls
    summary = Summary(
        suite=plan.suite,
        id=id,
        note=plan.note and redact(plan.note),
        status=ending.status,
        planned_runs=len(plan.runs),
        unselected_cases=plan.unselected_cases,
        spent_usd=None if unknown_calls and not ending.spent_usd else round(ending.spent_usd, 12),
        budget_usd=plan.budget_usd,
        unpriced_calls=ending.unpriced_calls,
        lost_calls=ending.lost_calls,
        min_pass_rate=plan.min_pass_rate,
        description=plan.description,
        path=plan.path,
        mode=plan.mode,
        duration_s=round(ending.duration_s, 3) or None,
        warnings=[redact(text) for text in (*plan.warnings, *ending.notes)],
        metrics=[_as_measured(info, runs) for info in plan.metrics],
        failures=groups["failure"],
        errors=groups["error"],
        unmade=groups["unmade"],
        candidates=[tally(info, plan, made[info.name]) for info in plan.candidates],
    )
    # Selecting items may leave a candidate with no run planned; it is not part of this evaluation.
    summary.candidates = [candidate for candidate in summary.candidates if candidate.cases]
    _add_metrics(summary, made)
    _add_spending(summary, runs)

    unswapped = [name for name, own in made.items() if _never_swapped(own)]
    if not unswapped and plan.mode != "replay":
        summary.ranking = rank(summary.candidates)
    if comparison:
        summary.baseline = compare(comparison.baseline, summary)
    summary.warnings += _caveats(summary, made)
    summary.verdict, summary.exit_code, summary.reason = decide(summary, unswapped, comparison)
    return summary


def _never_swapped(made: list[Run]) -> bool:
    # A run that was lost with its worker knows nothing of the swap, and must not vouch for it.
    telling = [run for run in made if run.status != "error"] or made
    return bool(telling) and all(run.unswapped for run in telling)


def _as_measured(info: MetricInfo, runs: list[Run]) -> MetricInfo:
    """A metric with no annotation shows that it is a check only by returning a boolean."""
    if info.listed and info.threshold is None:
        checks = [each for each in measurements(info.name, runs) if each.passed is not None]
        if checks:
            decides = any(each.required for each in checks)
            return replace(info, threshold=checks[0].threshold or "true", decides=decides, direction="higher")
    return info


def _add_metrics(summary: Summary, made: dict[str, list[Run]]) -> None:
    for info in summary.metrics:
        summed = aggregates(info, made)
        crossed = confusions(info, made) if info.confusion else {}
        if crossed is None:
            summary.warnings.append(f"{info.name} has over {MOST_LABELS} labels, and so no confusion matrix.")
        for candidate in summary.candidates:
            candidate.metrics[info.name] = summed[candidate.name]
            if crossed and candidate.name in crossed:
                candidate.confusion[info.name] = crossed[candidate.name]


def _add_spending(summary: Summary, runs: list[Run]) -> None:
    for candidate in summary.candidates:
        spent = round(math.fsum(run.spent_usd for run in runs if run.candidate == candidate.name), 12)
        free = candidate.cost_usd is not None and not summary.unpriced_calls
        candidate.spent_usd = spent if spent or free else None


def _caveats(summary: Summary, made: dict[str, list[Run]]) -> Iterator[str]:
    """What the figures leave out."""
    if summary.unpriced_calls:
        yield (
            f"The cost of {count(summary.unpriced_calls, 'model call')} is unknown and not in the total: "
            "the reply gave no usage, or the model has no price (set `pricing` on it)."
        )
    if summary.lost_calls:
        yield (
            f"{count(summary.lost_calls, 'model call')} got no whole reply: "
            "perhaps billed, but not in the total."
        )
    unseen = []
    for candidate in summary.candidates:
        own = made[candidate.name]
        if candidate.errors:
            yield (
                f"{candidate.name}: {candidate.scored:,} of {candidate.made:,} scored; "
                f"{count(candidate.errors, 'error')} counted as not passed."
            )
        if unswapped := sum(run.unswapped for run in own):
            yield (
                f"{candidate.name}: in {unswapped:,} of {count(len(own), 'run')} its model or prompt reached "
                "no model call, so the agent ran as it was."
            )
        if shorter := [run.case_id for run in own if run.unused_replies and run.status != "error"]:
            yield (
                f"{candidate.name}: in {count(len(shorter), 'run')} the agent made fewer model calls than were "
                f"recorded ({some(dict.fromkeys(shorter))})."
            )
        signs = (
            each for name in ("llm_calls", "input_tokens", "cost_usd") for each in measurements(name, own)
        )
        if candidate.scored and not any(each.value for each in signs):
            unseen.append(candidate.name)
    if unseen and summary.mode == "live":
        yield (
            f"No model call of the agent was seen ({some(unseen)}), so its tokens and cost are unknown and "
            "no budget limits them. Calls to the OpenAI, Anthropic and Gemini HTTP APIs are seen; signed "
            "Bedrock calls, gRPC and WebSockets are not, and an http agent must return `usage`."
        )


def load_summary(path: Path) -> Summary:
    """From a summary file or a folder. An evaluation that was killed has only its plan and runs."""
    if not path.is_dir():
        return read_record(path, Summary)
    if (path / "summary.json").is_file():
        return read_record(path / "summary.json", Summary)
    folder = Folder.open(path)
    ending, runs = Ending(status="interrupted"), []
    for run in folder.runs():
        ending.spent_usd += run.spent_usd
        ending.unpriced_calls += sum(c.cost_usd is None and not c.error for c in run.trace.model_calls())
        runs.append(light(run))
    return summarize(folder.id, folder.plan, runs, ending)


def unpassed_cases(summary: Summary) -> set[str]:
    return {
        case_id
        for candidate in summary.candidates
        for case_id, case in candidate.cases.items()
        if case.failed or case.errors or case.not_run
    }
