"""Says why a run did not pass, and groups the runs that share a cause."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pytest_agenteval.records import Measurement, Run
from pytest_agenteval.redaction import redact
from pytest_agenteval.results.figures import Group
from pytest_agenteval.results.wording import brief
from pytest_agenteval.templates import as_text

MOST_GROUPS = 50
MOST_EXAMPLES = 10

_SERIAL = re.compile(r"\b(?=[\w-]*\d)[\w-]{16,}")  # request ids make identical errors look distinct


class Cause(NamedTuple):
    kind: Literal["failure", "error", "unmade"]
    title: str  # shared by all the runs with this cause
    metric: str | None = None
    required: bool = True


def causes(run: Run) -> Iterator[Cause]:
    """The gravest first. A passed run may have missed thresholds that are not required."""
    if run.status == "not_run":
        yield Cause("unmade", run.not_run_reason or "it was not made")
        return
    if run.status == "error":
        for fault in run.errors:
            yield Cause("error", brief(f"{fault.source}: {fault.message}", 600))
        return
    wanted, code = run.case.expected.get("failure_code"), run.failure and run.failure.code
    crashed = run.status == "failed" and code is not None and code != str(wanted)
    if crashed:
        yield Cause("failure", f"the agent ended with {code}" + (f", not {wanted}" if wanted else ""))
    elif run.status == "failed" and wanted and code is None:
        yield Cause("failure", f"the agent answered, where it should have ended with {wanted}")
    missed = [(name, each) for name, each in run.metrics.items() if each.passed is False]
    for name, each in sorted(missed, key=lambda miss: not miss[1].required):
        # With no answer there is nothing to measure, and that needs saying only once.
        if not (crashed and each.value is None):
            yield Cause("failure", f"{name} {_needs(each)}", name, each.required)


def explain(run: Run, cause: Cause, limit: int = 300) -> str:
    """The cause with this run's own particulars, on one line."""
    if cause.metric is None:
        said = run.failure.message if run.failure and cause.kind == "failure" else ""
        return cause.title + (f": {brief(said, limit)}" if said else "")
    each = run.metrics[cause.metric]
    value = "has no value" if each.value is None else f"is {_value_text(each.value)}"
    why = each.reason
    if not why and each.expected is not None:
        why = f"expected {brief(each.expected, limit // 2)}, got {brief(each.actual, limit // 2)}"
    return f"{cause.metric} {value}, {_needs(each)}" + (f": {brief(why, limit)}" if why else "")


def _needs(each: Measurement) -> str:
    return f"{'must' if each.required else 'should'} be {each.threshold or 'true'}"


def _value_text(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else brief(as_text(value), 80)


def group_runs(runs: Iterable[Run]) -> dict[str, list[Group]]:
    """By the kind of cause, each list with its largest group first."""
    found: dict[Cause, Group] = {}
    for run in runs:
        alike = {_without_serials(cause): cause for cause in causes(run)}
        for shared, cause in alike.items():
            if shared not in found:
                title, example = redact(cause.title), redact(explain(run, cause))
                found[shared] = Group(
                    title=title, metric=cause.metric, required=cause.required, example=example
                )
            _join(found[shared], run)
    ordered = sorted(found.items(), key=lambda item: (not item[1].required, -item[1].count))
    return {
        kind: _bounded([group for cause, group in ordered if cause.kind == kind])
        for kind in ("failure", "error", "unmade")
    }


def _without_serials(cause: Cause) -> Cause:
    return cause._replace(title=_SERIAL.sub("", cause.title)) if cause.kind == "error" else cause


def _join(group: Group, run: Run) -> None:
    group.count += 1
    group.by_candidate[run.candidate] = group.by_candidate.get(run.candidate, 0) + 1
    # Ten repeats of one case would show less than ten cases do.
    if len(group.runs) < MOST_EXAMPLES and all(key[:2] != run.key[:2] for key in group.runs):
        group.runs.append(run.key)


def _bounded(groups: list[Group]) -> list[Group]:
    if len(groups) <= MOST_GROUPS:
        return groups
    kept, rest = groups[: MOST_GROUPS - 1], groups[MOST_GROUPS - 1 :]
    others = Group(title=f"{len(rest):,} other causes", example=rest[0].example)
    others.required = any(group.required for group in rest)
    others.runs = [group.runs[0] for group in rest[:MOST_EXAMPLES]]
    for group in rest:
        others.count += group.count
        for candidate, n in group.by_candidate.items():
            others.by_candidate[candidate] = others.by_candidate.get(candidate, 0) + n
    return [*kept, others]
