"""Checks a whole suite before any money is spent, and lays out its runs."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agenteval.agents.conversation import check_conversations
from pytest_agenteval.agents.prepare import prepare_agent
from pytest_agenteval.agents.recorded import Recording, read_recordings
from pytest_agenteval.agents.subject import Subject
from pytest_agenteval.capture import hooks
from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.llm.client import check_model
from pytest_agenteval.metrics.scorer import Scorer, prepare_metrics
from pytest_agenteval.mocks.world import World, prepare_world
from pytest_agenteval.records import CandidateInfo, Key, Plan, plain
from pytest_agenteval.runner.candidates import choose_candidates
from pytest_agenteval.runner.options import Options
from pytest_agenteval.suite.load import load_suite
from pytest_agenteval.suite.schema import Candidate, CaseSpec, Model, Suite, report_names

MOST_RUNS = 2_000_000


class Planned(NamedTuple):
    case: CaseSpec
    key: Key


@dataclass(kw_only=True)
class Prepared:
    """A suite, ready to run."""

    id: str  # the path of its file from pytest's root folder, which is the same on every worker
    suite: Suite
    options: Options
    candidates: dict[str, Candidate]
    subject: Subject | None  # None where the runs were made elsewhere
    recordings: dict[Key, Recording]
    world: World
    scorer: Scorer
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the cases in the plan

    @property
    def calls_agent(self) -> bool:
        return self.subject is not None and not self.options.rescore

    @property
    def fixtures(self) -> list[str]:
        return (
            [*self.suite.spec.fixtures, *self.subject.fixtures] if self.subject and self.calls_agent else []
        )

    @property
    def models_called(self) -> list[Model]:
        if self.options.replay:
            return []
        spec, models = self.suite.spec, list(self.scorer.judges)
        if self.calls_agent and spec.user_model:
            models.append(spec.user_model)
        if self.calls_agent and spec.agent.form != "http":  # a service calls its own
            models += [each.model for each in self.candidates.values() if each.model]
        return models

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.subject and self.calls_agent:
                stack.enter_context(self.subject.installed())
                stack.enter_context(self.world.installed())
                if self.suite.spec.kind == "conversation":  # a scripted user may call a model too
                    stack.enter_context(hooks.installed())
            yield


def prepare(
    path: Path,
    id: str,
    options: Options,
    registry: Callable[[], dict[Any, Any]],
    is_fixture: Callable[[str], bool],
) -> Prepared:
    suite = load_suite(path)
    spec, problems = suite.spec, Problems()
    overrides = {
        "repeats": options.repeats,
        "budget_usd": options.budget,
        "min_pass_rate": options.min_pass_rate,
    }
    if options.reports is not None:
        try:
            spec.reports = report_names([options.reports])
        except ValueError as error:
            problems.append(f"--eval-reports: {error}")
    for name, value in overrides.items():
        if value is not None:
            setattr(spec, name, value)

    candidates = [
        Candidate(next(iter(spec.models), None), spec.variants[0])
    ]  # to check with, should the choice fail
    with problems.gather():
        candidates = choose_candidates(suite, options)
    subject, recordings = None, {}
    with problems.gather():
        world = prepare_world(suite)
        if spec.agent.form == "recorded":
            recordings = read_recordings(suite, candidates)
        else:
            subject = prepare_agent(suite, candidates, registry(), is_fixture, world)
    with problems.gather():
        check_conversations(suite)
    models = [candidate.model for candidate in candidates] + [spec.user_model]
    with problems.gather():
        scorer = prepare_metrics(suite)  # after the agent, whose module may define metrics
        models += scorer.judges
    for model in filter(None, models):
        with problems.gather():
            check_model(model, spec.budget_usd is not None and not options.replay)
    for index, name in enumerate(spec.fixtures):
        if not is_fixture(name):
            problems.append(
                f'{spec.at("fixtures", index)}: no fixture is named "{name}"; define it in a conftest.py'
            )
    problems.raise_any()
    by_name = {candidate.name: candidate for candidate in candidates}
    return Prepared(
        id=id, suite=suite, options=options, candidates=by_name,
        subject=subject, recordings=recordings, world=world, scorer=scorer,
    )  # fmt: skip


def lay_out(prepared: Prepared, earlier: list[Key] | None) -> list[Planned]:
    """Every run, case by case, so that an evaluation cut short has given its candidates the same cases."""
    suite = prepared.suite
    if keys := earlier or list(prepared.recordings):
        by_case: dict[str, list[Key]] = {}
        for key in keys:
            by_case.setdefault(key.case_id, []).append(key)
        return [Planned(case, key) for case in suite.cases for key in by_case.get(case.id, [])]
    if (count := len(suite.cases) * len(prepared.candidates) * suite.spec.repeats) > MOST_RUNS:
        raise Invalid(
            f"{Where(suite.path)}: {count:,} runs are past the limit of {MOST_RUNS:,}; split the suite"
        )
    return [
        Planned(case, Key(case.id, name, repeat))
        for case in suite.cases
        for repeat in range(1, suite.spec.repeats + 1)
        for name in prepared.candidates
    ]


def check_selection(suites: list[Suite], options: Options) -> None:
    cases = [case for suite in suites for case in suite.cases]
    ids, tags = {case.id for case in cases}, {tag.casefold() for case in cases for tag in case.tags}
    Problems(
        f'--eval-{option}: "{name}" matches no case{did_you_mean(name, sorted(known))}'
        for option, wanted, known in (("case", options.cases, ids), ("tag", options.tags, tags))
        for name in wanted
        if name not in known
    ).raise_any()


def is_selected(case: CaseSpec, options: Options) -> bool:
    if not options.cases and not options.tags:
        return True
    return case.id in options.cases or any(tag.casefold() in options.tags for tag in case.tags)


def make_plan(prepared: Prepared, runs: list[Planned]) -> Plan:
    spec, options, subject = prepared.suite.spec, prepared.options, prepared.subject
    cases = {run.case.id: run.case for run in runs}
    prepared.fingerprints = {id: _fingerprint(case) for id, case in cases.items()}
    names = dict.fromkeys(run.key.candidate for run in runs)
    candidates = [prepared.candidates[name] for name in names if name in prepared.candidates]
    setup = {
        "agent settings": [
            subject and subject.identity,
            spec.agent,
            spec.integrations,
            spec.user_model,
            spec.kind,
        ],
        "metrics": prepared.scorer.identity,
    } | {
        f"model or prompt of {candidate.name}": [_asked(candidate.model), candidate.variant]
        for candidate in candidates
    }
    if spec.agent.recorded:
        setup["the recorded runs"] = _file_digest(prepared.suite.path.parent / spec.agent.recorded)
    tested = {candidate.model.model for candidate in candidates if candidate.model}
    return Plan(
        suite=spec.name,
        description=spec.description,
        path=prepared.id,
        mode="rescore"
        if options.rescore
        else "replay"
        if options.replay
        else "live"
        if subject
        else "recorded",
        note=options.note,
        candidates=[_describe(name, prepared) for name in names],
        metrics=prepared.scorer.infos,
        runs=[run.key for run in runs],
        fingerprints=prepared.fingerprints,
        unselected_cases=len(prepared.suite.cases) - len(cases),
        setup={name: _digest(plain(value)) for name, value in setup.items()},
        min_pass_rate=spec.min_pass_rate,
        budget_usd=spec.budget_usd,
        reports=spec.reports,
        warnings=[
            f"The judge {name} is also under test, and models tend to favour their own answers."
            for name in sorted(tested & {judge.model for judge in prepared.scorer.judges})
        ],
    )


def _asked(model: Model | None) -> Any:
    """What of a model's settings bears on its answers. Its price and limits may change on resuming."""
    return model and [model.provider, model.model, model.params]


def _describe(name: str, prepared: Prepared) -> CandidateInfo:
    if (candidate := prepared.candidates.get(name)) is None:
        model, _, variant = name.rpartition("/")
        return CandidateInfo(name, model or name, variant if model else "default")
    prompt = candidate.variant.system_prompt or (prepared.subject and prepared.subject.system_prompt)
    model = f"{candidate.model.provider}/{candidate.model.model}" if candidate.model else "agent"
    return CandidateInfo(name, model, candidate.variant.name, _digest(prompt) if prompt else None)


def _fingerprint(case: CaseSpec) -> str:
    """Of what the case asks, a dash, and of what it expects. Its description and tags may change freely."""
    asked = {
        "files": [_file_digest(file) for file in case.files],
        "user_messages": case.user_messages,
        "simulated_user": case.simulated_user and case.simulated_user.model_dump(exclude_defaults=True),
        "integrations": [each.model_dump(exclude_defaults=True) for each in case.integrations],
    }
    expected = [case.expected, *(metric.model_dump(exclude_defaults=True) for metric in case.metrics)]
    asked = {name: part for name, part in asked.items() if part} | {"input": case.input}
    return f"{_digest(plain(asked))[:12]}-{_digest(plain(expected))[:12]}"


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
