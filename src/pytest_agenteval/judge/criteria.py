"""Scores a run on criteria: one request for each criterion, judge and sample."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_agenteval.judge.ask import ask, field, member_names, object_of, together
from pytest_agenteval.suite.schema import Model


@dataclass(frozen=True)
class Criterion:
    name: str
    description: str = ""
    weight: float = 1


class Scale(NamedTuple):
    least: float
    most: float
    steps: bool = False  # the judge is asked for whole numbers
    binary: bool = False

    def __str__(self) -> str:
        return "binary" if self.binary else f"{self.least:g}-{self.most:g}"


BINARY = Scale(0, 1, steps=True, binary=True)


def parse_scale(given: Any) -> Scale:
    """Raises ValueError."""
    scale = None
    if given == "binary":
        return BINARY
    if isinstance(given, str) and (found := re.fullmatch(r"(\d{1,9}) *[-–] *(\d{1,9})", given)):
        least, most = int(found[1]), int(found[2])
        scale = Scale(least, most, steps=most - least > 1)
    if isinstance(given, dict) and set(given) == {"min", "max"}:
        ends = given["min"], given["max"]
        if all(type(end) in (int, float) and math.isfinite(end) for end in ends):
            scale = Scale(*ends)
    if scale is None or scale.least >= scale.most:
        raise ValueError('write binary, a range such as "1-5", or {min: 0, max: 10}')
    return scale


class Verdict(NamedTuple):
    score: float
    reason: str


class Graded(NamedTuple):
    """One criterion: the median of the judges, each of which is the median of its samples."""

    verdict: Verdict
    by_judge: dict[str, Verdict]
    samples: dict[str, list[float]]


async def grade(
    material: str, criterion: Criterion, scale: Scale, panel: Sequence[Model], samples: int
) -> Graded:
    answers = await together(
        [_score(judge, material, criterion, scale) for judge in panel for _ in range(samples)]
    )
    groups = {name: answers[n * samples : (n + 1) * samples] for n, name in enumerate(member_names(panel))}
    by_judge = {name: _median(group) for name, group in groups.items()}
    scores = {name: [answer.score for answer in group] for name, group in groups.items()}
    return Graded(_median(list(by_judge.values())), by_judge, scores)


def _median(verdicts: list[Verdict]) -> Verdict:
    """With the reason of the verdict nearest to it; of two, the lower, which says what is wrong."""
    score = statistics.median(verdict.score for verdict in verdicts)
    return Verdict(score, sorted(verdicts)[(len(verdicts) - 1) // 2].reason)


async def _score(judge: Model, material: str, criterion: Criterion, scale: Scale) -> Verdict:
    least, most = f"{scale.least:g}", f"{scale.most:g}"
    if scale.binary:
        allowed, meaning = "0 or 1", "Score 1 if the run meets it, and 0 if it does not."
    else:
        allowed = f"a {'whole ' if scale.steps else ''}number from {least} to {most}"
        meaning = f"Score it from {least} (not met at all) to {most} (fully met)."
    schema: dict[str, Any] = {"type": "integer" if scale.steps else "number"}
    if scale.steps and scale.most - scale.least <= 10:
        schema["enum"] = list(range(int(scale.least), int(scale.most) + 1))
    else:
        schema |= {"minimum": scale.least, "maximum": scale.most}

    def read(answer: Any) -> Verdict:
        score = field(answer, "score", int | float)
        if not (score in (0, 1) if scale.binary else scale.least <= score <= scale.most):
            raise ValueError(f"the score {score} is not {allowed}")
        return Verdict(score, field(answer, "reason", str))

    named = ": ".join(filter(None, (criterion.name, criterion.description)))
    question = f"{material}\n\nGrade the run on this criterion alone.\n{named}\n{meaning}"
    form = f'{{"reason": <why, in a sentence or two>, "score": <{allowed}>}}'
    return await ask(judge, question, form, object_of(reason={"type": "string"}, score=schema), read)
