"""Counts each candidate's runs, and asks whether one candidate stands out."""

import math
from collections import Counter
from collections.abc import Iterable

from pytest_agenteval.records import CandidateInfo, Plan, Run
from pytest_agenteval.results import stats
from pytest_agenteval.results.aggregates import measurements, seen_through
from pytest_agenteval.results.figures import CandidateSummary, CaseTally, Ranking
from pytest_agenteval.results.permutation import ALPHA, Pair, sign_flip_test
from pytest_agenteval.results.wording import count, p_text


def tally(info: CandidateInfo, plan: Plan, made: list[Run]) -> CandidateSummary:
    cases: dict[str, CaseTally] = {}
    for case_id, candidate, _ in plan.runs:
        if candidate == info.name:
            if case_id not in cases:
                cases[case_id] = CaseTally(fingerprint=plan.fingerprints.get(case_id, ""))
            cases[case_id].not_run += 1
    for run in made:
        case = cases[run.case.id]
        case.not_run -= 1
        case.passed += run.status == "passed"
        case.failed += run.status == "failed"
        case.errors += run.status == "error"

    statuses = Counter(run.status for run in made)
    summary = CandidateSummary(
        name=info.name,
        model=info.model,
        variant=info.variant,
        prompt_hash=info.prompt_hash,
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        not_run=sum(case.not_run for case in cases.values()),
        pass_rate=statuses["passed"] / len(made) if made else None,
        cases=cases,
    )
    if made:
        _add_rates(summary, made)
        _add_cost(summary, made)
    return summary


def _add_rates(summary: CandidateSummary, made: list[Run]) -> None:
    cases = Counter((case.passed, case.made) for case in summary.cases.values() if case.made)
    summary.pass_rate_interval = stats.interval(cases)
    summary.pass_all_k, summary.pass_any_k = stats.pass_k(cases)
    attempts = measurements("attempts", (run for run in made if run.status == "passed"))
    retried = sum(isinstance(each.value, int | float) and each.value > 1 for each in attempts)
    summary.first_attempt_pass_rate = (summary.passed - retried) / len(made)
    if repeated := [case for case in summary.cases.values() if case.scored > 1]:
        summary.flaky_rate = sum(case.status == "flaky" for case in repeated) / len(repeated)


def _add_cost(summary: CandidateSummary, made: list[Run]) -> None:
    def known(runs: Iterable[Run]) -> list[float]:
        return [each.value for each in measurements("cost_usd", runs) if isinstance(each.value, int | float)]

    if costs := known(seen_through(made)):
        summary.cost_per_run_usd = round(math.fsum(costs) / len(costs), 12)
    if len(costs := known(made)) == len(made):
        summary.cost_usd = round(math.fsum(costs), 12)


def rank(candidates: list[CandidateSummary]) -> Ranking | None:
    """Errors are left out of the test: an outage at one provider does not make another's model the best."""
    scored = sorted((each for each in candidates if each.scored), key=lambda each: -(each.pass_rate or 0))
    if len(scored) < 2:
        return None
    first, second = scored[:2]
    pairs = Counter(
        Pair(other.passed, other.scored, case.passed, case.scored)
        for case_id, case in first.cases.items()
        if case.scored and (other := second.cases.get(case_id)) and other.scored
    )
    test = sign_flip_test(pairs)
    evidence = f"{p_text(test.p_value)} on {count(pairs.total(), 'shared case')}"
    ranking = Ranking(best=None, first=first.name, second=second.name, p_value=test.p_value, text="")
    if any(each.passed * first.scored > first.passed * each.scored for each in scored):
        ranking.text = f"No best candidate: {first.name} leads only because another had errors."
    elif test.p_value < ALPHA and test.direction > 0:
        ranking.best = first.name
        ranking.text = f"Best: {first.name}, clearly ahead of {second.name} ({evidence})."
    else:
        ranking.text = (
            f"No best candidate: these runs do not tell {first.name} from {second.name} ({evidence})."
        )
    return ranking
