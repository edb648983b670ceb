"""Checks a suite's metrics before any run, and measures each run with them."""

import functools
import hashlib
import inspect
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_agenteval.errors import Invalid, Problems
from pytest_agenteval.judge.ask import together
from pytest_agenteval.metrics.builtin.always import OF_CONVERSATIONS, OF_EVERY_RUN, OF_SUCCESS
from pytest_agenteval.metrics.entries import Entry, make_entry
from pytest_agenteval.metrics.finding import find_metric
from pytest_agenteval.metrics.measuring import measure, measure_inline
from pytest_agenteval.metrics.reading import expected_failure, failed_as_expected, goal_of
from pytest_agenteval.metrics.registry import Metric, Unmeasurable, built_in_metrics
from pytest_agenteval.records import MetricInfo, Run, plain
from pytest_agenteval.suite.schema import CaseSpec, MetricSpec, Model, Suite
from pytest_agenteval.templates import as_text

ALWAYS = (*OF_EVERY_RUN, *OF_CONVERSATIONS, "goal_reached")
COLUMNS = ("case_id", "candidate", "repeat", "status", "output")  # of results.csv, beside the metrics'
MAX_CASES_NAMED = 5

Entries = dict[str, Entry]


@dataclass
class Scorer:
    infos: list[MetricInfo]
    judges: list[Model]
    identity: str
    entries: Entries
    of_case: dict[str, Entries]  # what single cases add or replace
    timeout_s: float

    async def score(self, run: Run, case: CaseSpec) -> None:
        entries = self.entries | self.of_case[case.id] if case.id in self.of_case else self.entries
        made = run.metrics = {}
        later = []
        for name, entry in entries.items():
            if entry.place == "inline":
                made[name] = measure_inline(entry, run)
            elif entry.spec.type != "goal_reached" or goal_of(case):
                later.append(entry)
        if later:
            # Users' metrics first and in order, so that each can read `run.metrics` of those before it.
            for entry in later:
                if entry.place == "apart":
                    made[entry.name] = await measure(entry, run, self.timeout_s)
            await self._judge(run, [entry for entry in later if entry.place == "judged"], entries)
            run.metrics = {name: made[name] for name in entries if name in made}
        if failed_as_expected(run):
            for name, entry in entries.items():
                if entry.spec.type in OF_SUCCESS and name in made:
                    made[name].passed = None

    async def _judge(self, run: Run, judged: list[Entry], entries: Entries) -> None:
        if not judged:
            return
        results = await together([measure(entry, run, self.timeout_s) for entry in judged])
        run.metrics.update(zip((entry.name for entry in judged), results, strict=True))
        for name, entry in entries.items():
            if entry.spec.type == "judge_cost_usd":
                run.metrics[name] = measure_inline(entry, run)

    def measure_always(self, run: Run) -> None:
        """For a run that is not scored: what it used, and no verdict on any of it."""
        for name, entry in self.entries.items():
            if name in ALWAYS and entry.place == "inline":
                made = run.metrics[name] = measure_inline(entry, run)
                made.passed = None
                if name in (*OF_SUCCESS, "failure_code"):
                    made.value = made.reason = made.expected = made.actual = None


def prepare_metrics(suite: Suite) -> Scorer:
    """Raises Invalid, with all that is wrong."""
    problems = Problems()
    reader = _Reader(suite, problems)
    listed = reader.read(suite.spec.metrics)
    of_case = {case.id: reader.read(case.metrics) for case in suite.cases if case.metrics}
    always: Entries = {}
    with problems.gather():
        always = _measured_always(suite, {spec.name or spec.type for spec in suite.spec.metrics})
    _check_cases(suite, listed, of_case, problems)
    every = [*listed.values(), *(entry for own in of_case.values() for entry in own.values())]
    every += always.values()
    infos = _infos(every, listed | always, problems)
    problems.raise_any()
    if any(map(expected_failure, suite.cases)):
        infos["failure_code"].confusion = True
    judges = {as_text(_settings(m)): m for e in every if e.metric.built_in for m in e.params.get("judge", ())}
    digest = hashlib.sha256(ascii(sorted({_identity(entry) for entry in every})).encode()).hexdigest()
    return Scorer(
        list(infos.values()), list(judges.values()), digest, listed | always, of_case, suite.spec.timeout_s
    )


class _Reader:
    """Makes entries of a list of specs. Many cases may name one type, which is then looked up once."""

    def __init__(self, suite: Suite, problems: Problems) -> None:
        self._suite = suite
        self._problems = problems
        self._found: dict[Any, Metric] = {}

    def read(self, specs: list[MetricSpec]) -> Entries:
        entries: Entries = {}
        for spec in specs:
            with self._problems.gather():
                entry = make_entry(self._find(spec), spec, self._suite)
                _check_name(entry)
                entries[entry.name] = entry
        return entries

    def _find(self, spec: MetricSpec) -> Metric:
        where = spec.at("type")
        if (key := (spec.type, where.file)) not in self._found:
            self._found[key] = find_metric(spec.type, where, self._suite)
        return self._found[key]


def _check_name(entry: Entry) -> None:
    name = entry.name
    if name in ALWAYS and entry.metric is not built_in_metrics()[name]:
        cause = f'"{name}" is the name of a metric that is measured always'
    elif name in COLUMNS or name.endswith((".passed", ".reasoning")):
        cause = f'"{name}" is the name of a column of results.csv'
    else:
        return
    raise Invalid(f"{entry.spec.at('name')}: {cause}; give this one another `name`")


def _measured_always(suite: Suite, listed: set[str]) -> Entries:
    names = [*OF_EVERY_RUN, *(OF_CONVERSATIONS if suite.spec.kind == "conversation" else ())]
    if (aimed := next(filter(goal_of, suite.cases), None)) and "goal_reached" not in listed:
        if suite.spec.judge is None:
            raise Invalid(
                f"{aimed.where}: the simulated user has a goal, and no model is named to judge whether it "
                "was reached; add `judge: Provider:model` to the suite"
            )
        names.append("goal_reached")
    entries = {}
    for name in names:
        if name not in listed:
            needed = name in ("conversation_completed", "goal_reached")
            spec = MetricSpec.model_construct(type=name)
            entries[name] = make_entry(built_in_metrics()[name], spec, suite, listed=needed)
    return entries


def _check_cases(suite: Suite, listed: Entries, of_case: dict[str, Entries], problems: Problems) -> None:
    """Refuse a case that is bound to miss for want of an expected value, and a metric that fits no case."""
    # By a metric's name, and whether they count even though other cases fit it.
    found: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    fitted = set()
    for case in suite.cases:
        for name, entry in (listed | of_case[case.id] if case.id in of_case else listed).items():
            if (needs := entry.metric.options.get("needs")) is None:
                continue
            try:
                needs(case, **entry.params)
                fitted.add(name)
            except (Unmeasurable, ValueError) as error:
                wrong = isinstance(error, ValueError)
                if wrong or expected_failure(case) is None:
                    problem = f'{case.where}: case "{case.id}", metric "{name}": {error}'
                    found[name, wrong or entry.decides].append(problem)
    for (name, certain), each in found.items():
        if certain or name not in fitted:
            problems.extend(each[:MAX_CASES_NAMED])
            if len(each) > MAX_CASES_NAMED:
                problems[-1] += f" (and {len(each) - MAX_CASES_NAMED:,} more cases)"


def _infos(every: Iterable[Entry], of_suite: Entries, problems: Problems) -> dict[str, MetricInfo]:
    """One for each name, though cases may give that name other settings."""
    infos: dict[str, MetricInfo] = {}
    for entry in every:
        first = of_suite.setdefault(entry.name, entry)
        if (info := infos.get(entry.name)) is None:
            info = infos[entry.name] = first.info()
        if entry is first:
            continue
        if entry.kind and first.kind and (entry.kind == "label") != (first.kind == "label"):
            problems.append(
                f'{entry.spec.at()}: "{entry.name}" is a {entry.kind} here and a {first.kind} at '
                f"{first.spec.at()}; give this one another `name`"
            )
        own = entry.info()
        info.listed = True
        info.decides |= own.decides
        info.confusion |= own.confusion
        if own.threshold != info.threshold:
            info.threshold = "by case"
        if own.direction != info.direction:
            info.direction = None
        if own.labels and info.labels:
            info.labels = list(dict.fromkeys(info.labels + own.labels))
    return infos


def _settings(model: Model) -> dict[str, Any]:
    return model.model_dump(exclude={"max_concurrent", "timeout_s"})


def _identity(entry: Entry) -> str:
    """All that decides its values, the content of its files and a user's code included."""
    params = entry.params if entry.metric.built_in else entry.spec.params
    if entry.metric.built_in and "judge" in params:
        params = params | {"judge": [_settings(model) for model in params["judge"]]}
    bar = entry.bar and entry.bar.text
    return as_text(
        [entry.name, entry.spec.type, plain(params), bar, entry.spec.required, _code(entry.metric)]
    )


@functools.cache
def _code(metric: Metric) -> str | None:
    with suppress(OSError, TypeError):
        return None if metric.built_in else inspect.getsource(metric.function)
    return None
