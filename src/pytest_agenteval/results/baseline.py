"""Compares an evaluation with an earlier one, from their summaries alone."""

import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from pytest_agenteval.errors import Invalid
from pytest_agenteval.records import MetricInfo, Plan
from pytest_agenteval.results.figures import (
    Aggregate,
    CandidateDiff,
    CandidateSummary,
    Diff,
    MetricChange,
    Summary,
)
from pytest_agenteval.results.permutation import ALPHA, Pair, Test, detectable_drop, stratified_test
from pytest_agenteval.results.stats import holm, mean_rate
from pytest_agenteval.results.wording import count, p_text, percent, points, some


class Comparison(NamedTuple):
    baseline: Summary
    fail_on_regression: bool = False
    max_drop: float | None = None

    @property
    def gated(self) -> bool:
        return self.fail_on_regression or self.max_drop is not None


def check_baseline(plan: Plan, baseline: Summary, gated: bool) -> None:
    """A gate with nothing to compare would always be open."""
    if not gated:
        return
    names = [candidate.name for candidate in plan.candidates]
    partners = _partners(names, baseline)
    if not partners:
        raise Invalid(
            f"baseline {baseline.id}: none of its candidates ({some([c.name for c in baseline.candidates])}) "
            f"is among today's ({some(names)}); run one of them, or make a new baseline"
        )
    new = [name for name in names if name not in partners]
    gone = [old.name for old in baseline.candidates if old.name not in partners]
    if new and gone:
        raise Invalid(
            f"baseline {baseline.id}: {some(new)} has taken the place of {some(gone)}, and would pass the gate "
            "unchecked; give it that `label`, or make a new baseline"
        )
    partial = baseline.unselected_cases or baseline.status != "completed"
    for old in partners.values():
        paired = sum(
            tally.scored > 0 and tally.fingerprint == plan.fingerprints.get(case_id)
            for case_id, tally in old.cases.items()
        )
        if not paired:
            raise Invalid(
                f"baseline {baseline.id}: {old.name} has no case to pair, which takes the same id and "
                "content and a run that passed or failed; make a new baseline from today's cases"
            )
        if partial and 2 * paired < len(plan.fingerprints):
            raise Invalid(
                f"baseline {baseline.id}: it ran only a part of the suite, and has {paired:,} of today's "
                f"{len(plan.fingerprints):,} cases; name a whole evaluation (--eval-history lists them)"
            )


def _partners(names: Collection[str], baseline: Summary) -> dict[str, CandidateSummary]:
    if len(names) == len(baseline.candidates) == 1:
        return dict(zip(names, baseline.candidates, strict=True))
    earlier = {candidate.name: candidate for candidate in baseline.candidates}
    return {name: earlier[name] for name in names if name in earlier}


def compare(baseline: Summary, summary: Summary) -> Diff:
    today = {candidate.name: candidate for candidate in summary.candidates}
    partners = _partners(today, baseline)
    paired = [_pair(old, today[name], summary.metrics) for name, old in partners.items()]
    if "replay" not in (baseline.mode, summary.mode):
        tested = [(diff, pairs, stratified_test(pairs)) for diff, pairs in paired if pairs]
        for (diff, pairs, test), p in zip(tested, holm([test.p_value for *_, test in tested]), strict=True):
            _conclude(diff, pairs, test._replace(p_value=p), len(tested))
    for diff, _ in paired:
        diff.text = _sentence(diff)

    taken = {old.name for old in partners.values()}
    result = Diff(
        id=baseline.id,
        note=baseline.note,
        candidates=[diff for diff, _ in paired],
        added=[name for name in today if name not in partners],
        removed=[old.name for old in baseline.candidates if old.name not in taken],
    )
    result.warnings = _warnings(baseline, summary, result)
    return result


def _pair(
    old: CandidateSummary, new: CandidateSummary, infos: list[MetricInfo]
) -> tuple[CandidateDiff, Counter[Pair]]:
    diff = CandidateDiff(
        name=new.name,
        baseline_name=old.name,
        before=None,
        after=None,
        regressed=[],
        improved=[],
        p_value=None,
        verdict=None,
        removed=[case_id for case_id in old.cases if case_id not in new.cases],
    )
    pairs: Counter[Pair] = Counter()
    for case_id, now in new.cases.items():
        then = old.cases.get(case_id)
        if then is None:
            diff.added.append(case_id)
        elif then.fingerprint != now.fingerprint:
            diff.changed.append(case_id)
        else:
            diff.errors_before += then.errors
            diff.errors_after += now.errors
            if not (then.scored and now.scored):
                diff.unscored.append(case_id)
                continue
            pairs[Pair(then.passed, then.scored, now.passed, now.scored)] += 1
            if gain := now.passed * then.scored - then.passed * now.scored:
                (diff.improved if gain > 0 else diff.regressed).append(case_id)
    diff.paired = pairs.total()
    if pairs:
        diff.before, diff.after = _rates(pairs)
    alike = diff.paired == len(old.cases) == len(new.cases)
    for info in infos:
        before, after = old.metrics.get(info.name), new.metrics.get(info.name)
        if before and after and before.aggregate == after.aggregate and (before.scored or after.scored):
            change = diff.metrics[info.name] = _change(before, after, info.direction if alike else None)
            # An agent that crashes on the hard cases has a fine average on the rest.
            if change.change == "better" and after.scored * old.made < before.scored * new.made:
                change.change = None
            if info.type == "duration_s" and _within_jitter(before, after):
                change.change = None
    return diff, pairs


def _rates(pairs: Counter[Pair]) -> tuple[float, float]:
    before: Counter[tuple[int, int]] = Counter()
    after: Counter[tuple[int, int]] = Counter()
    for pair, n in pairs.items():
        before[pair.passed_before, pair.runs_before] += n
        after[pair.passed_after, pair.runs_after] += n
    return mean_rate(before), mean_rate(after)


def drop_with_errors(baseline: Summary, summary: Summary, diff: CandidateDiff) -> float:
    """How far the pass rate of the shared cases fell, if today's errors count as they do in a pass rate."""
    old = next(each for each in baseline.candidates if each.name == diff.baseline_name)
    new = next(each for each in summary.candidates if each.name == diff.name)
    before, after = _rates(
        Counter(
            Pair(then.passed, then.scored, now.passed, now.made)
            for case_id, now in new.cases.items()
            if (then := old.cases.get(case_id)) and then.fingerprint == now.fingerprint
            if then.scored and now.made
        )
    )
    return before - after


def _change(before: Aggregate, after: Aggregate, direction: str | None) -> MetricChange:
    change = MetricChange(after.aggregate, before.value, after.value, None)
    if not (direction and isinstance(before.value, float | int) and isinstance(after.value, float | int)):
        return change
    if after.aggregate == "sum" and before.scored != after.scored:
        return change
    if math.isclose(before.value, after.value):
        change.change = "same"
    else:
        change.change = "better" if (after.value > before.value) == (direction == "higher") else "worse"
    return change


def _within_jitter(before: Aggregate, after: Aggregate) -> bool:
    """Timings never repeat, and a tenth of a second or a fifth of the time is no news."""
    if isinstance(before.value, float | int) and isinstance(after.value, float | int):
        return math.isclose(before.value, after.value, rel_tol=0.2, abs_tol=0.1)
    return False


def _conclude(diff: CandidateDiff, pairs: Counter[Pair], test: Test, tests: int) -> None:
    diff.p_value, diff.method = test.p_value, test.method
    before, after = _rates(pairs)
    # With uneven repeats the test weighs cases otherwise than the rates do: both must point one way.
    if test.p_value < ALPHA and test.direction * (after - before) > 0:
        diff.verdict = "better" if test.direction > 0 else "worse"
        return
    diff.verdict = "inconclusive"
    if (dropped := detectable_drop(pairs, ALPHA / tests)) and (drop := before - _rates(dropped)[1]) > 0:
        diff.detectable_drop = drop


def _sentence(diff: CandidateDiff) -> str:
    if not diff.paired:
        text = "No case could be paired, so nothing was compared."
    else:
        text = f"{percent(diff.before)} → {percent(diff.after)} on {count(diff.paired, 'paired case')}"
        if diff.p_value is None:
            text += ". Replayed runs are no new sample, so there is no test."
        else:
            text += f" ({p_text(diff.p_value)}{', normal approximation' * (diff.method == 'normal')})."
    if diff.verdict == "inconclusive":
        text += (
            f" These runs could have shown a drop of about {points(diff.detectable_drop)} or more;"
            if diff.detectable_drop
            else " These runs could not have shown any drop, however large;"
        )
        text += " more repeats (--eval-repeats) or cases would help."
    if diff.errors_before or diff.errors_after:
        text += f" Error runs left out: {diff.errors_before:,} before, {diff.errors_after:,} now."
    return text


def _warnings(baseline: Summary, summary: Summary, diff: Diff) -> list[str]:
    warnings = []
    if baseline.suite != summary.suite:
        warnings.append(f'The baseline is of another suite, "{baseline.suite}".')
    if baseline.status != "completed":
        warnings.append(f"The baseline did not finish ({baseline.status.replace('_', ' ')}).")
    if diff.added:
        warnings.append(f"Not in the baseline, and so not compared: {some(diff.added)}.")
    if diff.removed:
        warnings.append(f"Only in the baseline: {some(diff.removed)}.")
    then, now = ({m.name: m.threshold for m in each.metrics if m.decides} for each in (baseline, summary))
    moved = [name for name in then | now if name not in then or name not in now or then[name] != now[name]]
    if baseline.metrics and moved:
        warnings.append(f"What it takes to pass has changed since the baseline: {some(moved)}.")
    if any(each.added or each.removed or each.changed or each.unscored for each in diff.candidates):
        warnings.append(
            "Each side's metrics cover all its runs, paired or not, so their changes are not called better "
            "or worse where the cases differ."
        )
    return warnings
