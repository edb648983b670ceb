"""Decides an evaluation's verdict and exit code, and says why."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pytest_agenteval.results.baseline import Comparison, drop_with_errors
from pytest_agenteval.results.figures import CandidateSummary, Summary
from pytest_agenteval.results.wording import count, money, p_text, percent, points, some

NOISE = 1e-9  # 0.8 - 0.7 is not more than 0.1


class Verdict(NamedTuple):
    verdict: Literal["pass", "fail"] | None
    exit_code: int
    reason: str


def decide(summary: Summary, unswapped: list[str], comparison: Comparison | None) -> Verdict:
    """`unswapped` are the candidates whose model or prompt reached no call."""
    made = sum(candidate.made for candidate in summary.candidates)
    progress = f"{made:,} of {count(summary.planned_runs, 'run')}"
    if summary.status == "crashed":
        return Verdict(None, 4, f"The harness crashed, with {progress} made.")
    if summary.status == "interrupted":
        return Verdict(None, 2, f"The evaluation was cut short after {progress}.{_RESUME}")
    if made and not any(candidate.scored for candidate in summary.candidates):
        first = f" The commonest: {summary.errors[0].title}" if summary.errors else ""
        return Verdict(None, 4, f"Every run was an error, so the agent was not measured.{first}")
    finished = summary.status == "completed" and made == summary.planned_runs
    doubts = list(_doubts(summary, unswapped))
    if finished and comparison:
        doubts += _gate_doubts(summary, comparison)
    if doubts:
        return Verdict(None, 4, " ".join(doubts))
    if summary.status == "budget_exhausted":
        budget = f" of {money(summary.budget_usd)}" if summary.budget_usd is not None else ""
        return Verdict(None, 3, f"The budget{budget} stopped the evaluation after {progress}.{_RESUME}")
    if not finished or not made:
        return Verdict(None, 2, f"Only {progress} were made.{_RESUME}")

    faults = [f"{_shortfall(each, summary)}." for each in summary.candidates if _below(each, summary)]
    if comparison:
        faults += _regressions(summary, comparison)
    if faults:
        return Verdict("fail", 1, " ".join(faults))
    return Verdict("pass", 0, _success(summary, comparison))


_RESUME = " --eval-resume latest makes the rest."


def _below(candidate: CandidateSummary, summary: Summary, forgiven: int = 0) -> bool:
    # Divided, not multiplied: 7 / 100 is 0.07 exactly as typed, where 0.07 * 100 is more than 7.
    return candidate.made > 0 and (candidate.passed + forgiven) / candidate.made < summary.min_pass_rate


def _shortfall(candidate: CandidateSummary, summary: Summary) -> str:
    return (
        f"{candidate.name} passed {candidate.passed:,} of {count(candidate.made, 'run')} "
        f"({percent(candidate.pass_rate)}), below min_pass_rate {summary.min_pass_rate:.10g}"
    )


def _doubts(summary: Summary, unswapped: list[str]) -> Iterator[str]:
    """Why these runs cannot say how good the agent is."""
    diffs = summary.baseline.candidates if summary.baseline else []
    if unswapped and (len(summary.candidates) > 1 or any(each.name != each.baseline_name for each in diffs)):
        yield (
            f"The model or prompt of {some(unswapped)} reached no model call, and the agent did not read it "
            "from `run`: the same agent ran under another name."
        )
    for each in summary.candidates:
        if _below(each, summary) and not _below(each, summary, forgiven=each.errors):
            scored = f"{each.scored:,} of {each.made:,} scored"
            yield f"{_shortfall(each, summary)} only because of errors: {scored}."


def _gate_doubts(summary: Summary, comparison: Comparison) -> Iterator[str]:
    """Why the baseline's gate can be called neither open nor shut."""
    if not (comparison.gated and summary.baseline):
        return
    if not summary.baseline.candidates:
        yield "No candidate could be paired with one of the baseline's."
    if summary.mode == "replay" and (errors := sum(each.errors for each in summary.candidates)):
        yield f"The gate cannot vouch for {count(errors, 'run')} that could not be replayed."
    limit = comparison.max_drop
    for diff in summary.baseline.candidates:
        if diff.before is None or diff.after is None:
            yield f"{diff.name} has no case left to pair with the baseline once error runs are left out."
        elif diff.errors_after and len(diff.unscored) > diff.paired and diff.verdict != "worse":
            yield f"Errors left {diff.name} only {count(diff.paired, 'case')} to pair, under half of those shared."
        elif limit is not None and diff.errors_after:
            drop = drop_with_errors(comparison.baseline, summary, diff)
            if diff.before - diff.after <= limit + NOISE < drop:
                yield (
                    f"{diff.name} fell by {points(drop)}, more than --eval-max-drop {limit:g}, "
                    f"only because of {count(diff.errors_after, 'error')}."
                )


def _regressions(summary: Summary, comparison: Comparison) -> Iterator[str]:
    for diff in summary.baseline.candidates if summary.baseline else []:
        if diff.before is None or diff.after is None:
            continue
        change, drop = f"{percent(diff.before)} → {percent(diff.after)}", diff.before - diff.after
        if comparison.fail_on_regression and diff.verdict == "worse" and diff.p_value is not None:
            yield f"{diff.name} is worse than the baseline ({change}, {p_text(diff.p_value)})."
        elif comparison.max_drop is not None and drop > comparison.max_drop + NOISE:
            yield (
                f"{diff.name} fell by {points(drop)} from the baseline ({change}), "
                f"more than --eval-max-drop {comparison.max_drop:g}."
            )


def _success(summary: Summary, comparison: Comparison | None) -> str:
    passed = sum(candidate.passed for candidate in summary.candidates)
    text = f"{passed:,} of {count(summary.planned_runs, 'run')} passed"
    if passed == summary.planned_runs:
        text += "."
    elif summary.min_pass_rate == 0:
        text += "; min_pass_rate is 0, which only reports."
    else:
        text += f", and no candidate is below min_pass_rate {summary.min_pass_rate:.10g}."
    worse = (
        [each.name for each in summary.baseline.candidates if each.verdict == "worse"]
        if summary.baseline
        else []
    )
    if worse:
        return f"{text} Worse than the baseline: {some(worse)}; --eval-fail-on-regression would fail on that."
    if comparison and comparison.gated and summary.baseline:
        paired = min(each.paired for each in summary.baseline.candidates)
        cases = max(len(each.cases) for each in summary.candidates)
        text += f" No gated regression was found on {count(paired, 'paired case')}"
        text += f" of {cases:,}." if paired < cases else "."
        if summary.baseline.added:
            text += f" Not in the baseline, and so not gated: {some(summary.baseline.added)}."
    return text
