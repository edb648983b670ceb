"""Judged by a model."""

import copy
import dataclasses
from collections import Counter
from typing import Any

from pytest_agenteval.judge.ask import member_names, together
from pytest_agenteval.judge.claims import list_claims, verify
from pytest_agenteval.judge.criteria import BINARY, Criterion, Graded, grade
from pytest_agenteval.judge.labels import choose
from pytest_agenteval.judge.material import PARTS, context_of, material, quoted
from pytest_agenteval.metrics.builtin.always import in_conversations
from pytest_agenteval.metrics.judge_params import (
    Criteria,
    Include,
    Labels,
    Prompt,
    PromptFile,
    Samples,
    ScaleText,
)
from pytest_agenteval.metrics.labels import expected_label
from pytest_agenteval.metrics.params import Judges, Text
from pytest_agenteval.metrics.reading import (
    expected_at,
    failed_as_expected,
    goal_of,
    no_output,
    output_at,
    require_answer,
    seen_tool_calls,
    some,
)
from pytest_agenteval.metrics.registry import Score, Unmeasurable, metric
from pytest_agenteval.records import Case, Run
from pytest_agenteval.suite.matching import pick, steps_of
from pytest_agenteval.suite.schema import Suite
from pytest_agenteval.templates import as_text

BY_PROMPT = Criterion("prompt", "what the instructions above ask for")
GOAL = Criterion(
    "goal_reached",
    "By the end of the conversation, the user's goal was achieved. Where calls are shown, they must bear out "
    "what the assistant says that it did. A promise to do it later is not enough.",
)


def _check_prompt(suite: Suite, prompt: Any, prompt_file: Any, **params: Any) -> None:
    asked = "criteria" if "criteria" in params else "question"
    if prompt and prompt_file:
        raise ValueError("it has both `prompt` and `prompt_file`; keep one")
    if not (params[asked] or prompt or prompt_file):
        raise ValueError(f"the judge is asked nothing; give it `{asked}` or a `prompt`")


def _shown(run: Run, include: list[str] | None, prompt: str | None) -> str:
    # With only calls to go by, and those unseen, a judge would find nothing wrong with them.
    if {*(include or ())} - {"input", "expected"} == {"trace_summary"} and not run.trace.mock_calls:
        seen_tool_calls(run)
    return material(run, include, prompt)


@metric(share=True, check=_check_prompt)
async def llm_judge(
    run: Run,
    criteria: Criteria = None,
    scale: ScaleText = BINARY,
    include: Include = None,
    samples: Samples = 1,
    judge: Judges = (),
    prompt: Prompt = None,
    prompt_file: PromptFile = None,
) -> Score[float]:
    """Weighted mean of the criteria's scores, scaled to 0–1."""
    criteria = criteria or [BY_PROMPT]
    shown = _shown(run, include, prompt or prompt_file)
    grades = await together([grade(shown, criterion, scale, judge, samples) for criterion in criteria])
    pairs = list(zip(criteria, grades, strict=True))
    mean = sum(c.weight * g.verdict.score for c, g in pairs) / sum(c.weight for c in criteria)
    # The worst first, since a long reason is cut at its end.
    reasons = [
        f"{c.name} ({g.verdict.score:g}/{scale.most:g}): {_reason(g)}"
        for c, g in sorted(pairs, key=lambda pair: pair[1].verdict.score)
    ]
    details: dict[str, Any] = {
        "criteria": [{"name": c.name, "weight": c.weight} | _details(g) for c, g in pairs]
    }
    if len(judge) > 1:
        details["disagreement"] = max(map(_spread, grades)) / (scale.most - scale.least)
    return Score(round((mean - scale.least) / (scale.most - scale.least), 12), "\n".join(reasons), details)


def _spread(graded: Graded) -> float:
    scores = [verdict.score for verdict in graded.by_judge.values()]
    return max(scores) - min(scores)


def _reason(graded: Graded) -> str:
    return _split({name: f"{v.score:g}" for name, v in graded.by_judge.items()}) + graded.verdict.reason


def _split(votes: dict[str, str]) -> str:
    if len(set(votes.values())) == 1:
        return ""
    return f"[the judges disagree: {', '.join(f'{name} {vote}' for name, vote in votes.items())}] "


def _details(graded: Graded) -> dict[str, Any]:
    def sampled(name: str) -> dict[str, Any]:
        return {"samples": graded.samples[name]} if len(graded.samples[name]) > 1 else {}

    if len(graded.by_judge) == 1:
        return graded.verdict._asdict() | sampled(*graded.by_judge)
    judges = {name: verdict._asdict() | sampled(name) for name, verdict in graded.by_judge.items()}
    return graded.verdict._asdict() | {"judges": judges}


def _label(case: Case, expected_path: str | None, labels: Any, **_: Any) -> str | None:
    return None if expected_path is None else expected_label(case, expected_path, labels)


@metric(check=_check_prompt, needs=_label, confusion=lambda expected_path, **_: expected_path is not None)
async def llm_classify(
    run: Run,
    labels: Labels,
    question: Text | None = None,
    include: Include = None,
    judge: Judges = (),
    prompt: Prompt = None,
    prompt_file: PromptFile = None,
    expected_path: str | None = None,
) -> Score[str]:
    """The label that the judge picks. With expected_path, gives a confusion matrix."""
    expected = _label(run.case, expected_path, labels)
    shown = _shown(_without_label(run, expected_path), include, prompt or prompt_file)
    choices = await together([choose(each, shown, question, labels) for each in judge])
    votes = dict(zip(member_names(judge), choices, strict=True))
    (label, count), *rest = Counter(choice.label for choice in choices).most_common()
    reason = _split({name: choice.label for name, choice in votes.items()})
    details = (
        {"judges": {name: choice._asdict() for name, choice in votes.items()}} if len(judge) > 1 else None
    )
    if rest and rest[0][1] == count:
        return Score(None, f"{reason}no label has the most votes", details, expected)
    reason += next(choice.reason for choice in choices if choice.label == label)
    return Score(label, reason, details, expected, None if expected is None else label)


def _without_label(run: Run, expected_path: str | None) -> Run:
    if expected_path is None:
        return run
    expected = copy.deepcopy(run.case.expected)
    dotted = isinstance(expected["output"], dict) and expected_path in expected["output"]
    *parents, last = ["output", *([expected_path] if dotted else steps_of(expected_path))]
    holder = pick(expected, ".".join(parents))
    del holder[last if isinstance(holder, dict) and last in holder else int(last)]
    return dataclasses.replace(run, case=Case(run.case.id, run.case.input, expected))


@metric(share=True)
async def faithfulness(run: Run, judge: Judges = ()) -> Score[float]:
    """Share of the output's claims that the context supports."""
    if (output := output_at(run, None)) is None:
        raise no_output(run)
    return await _supported(run, output, "the output", judge)


@metric(share=True, needs=expected_at)
async def context_recall(run: Run, judge: Judges = ()) -> Score[float]:
    """Share of the expected output's claims that the context holds."""
    if failed_as_expected(run):
        raise no_output(run)
    return await _supported(run, expected_at(run.case), "the expected output", judge)


async def _supported(run: Run, text: Any, what: str, panel: Judges) -> Score[float]:
    if not (context := context_of(run)):
        raise Unmeasurable(
            "there is no context: nothing was put in run.context, and no tool's result was seen"
        )
    question = PARTS["transcript" if run.trace.conversation else "input"](run)
    if not (claims := await list_claims(panel[0], question, as_text(text))):
        raise Unmeasurable(f"{what} makes no claim")
    by_judge = await together([verify(judge, claims, context) for judge in panel])
    listed = []
    for claim, *verdicts in zip(claims, *by_judge, strict=True):
        supported = 2 * sum(verdict.supported for verdict in verdicts) > len(panel)
        votes = dict(zip(member_names(panel), (as_text(v.supported) for v in verdicts), strict=True))
        reason = _split(votes) + next(v.reason for v in verdicts if v.supported == supported)
        listed.append({"claim": claim, "supported": supported, "reason": reason})
    unsupported = [each["claim"] for each in listed if not each["supported"]]
    reason = f"the context supports {len(claims) - len(unsupported)} of {len(claims)} claims"
    reason += f"; not {some(unsupported)}" if unsupported else ""
    if disputed := sum(len({v.supported for v in verdicts}) > 1 for verdicts in zip(*by_judge, strict=True)):
        reason += f"; the judges disagree on {disputed}"
    return Score((len(claims) - len(unsupported)) / len(claims), reason, {"claims": listed})


def _check_goal(suite: Suite, **_: Any) -> None:
    in_conversations(suite)
    if not any(map(goal_of, suite.cases)):
        raise ValueError("no case has a `simulated_user` with a `goal`; add one, or remove the metric")


@metric(better="higher", check=_check_goal)
async def goal_reached(run: Run, samples: Samples = 1, judge: Judges = ()) -> Score[bool]:
    """The simulated user's goal was achieved. Measured always where there is one, and needed to pass."""
    require_answer(run)
    parts = {"goal": goal_of(run.case) or "", "transcript": PARTS["transcript"](run)}
    if run.trace.tool_calls or run.trace.mock_calls:
        parts["calls"] = PARTS["trace_summary"](run)
    graded = await grade(quoted(parts), GOAL, BINARY, judge, samples)
    details = _details(graded) if len(judge) * samples > 1 else None
    return Score(graded.verdict.score == 1, _reason(graded), details)
