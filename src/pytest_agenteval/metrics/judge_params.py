"""The params that judged metrics share, and their checks."""

import math
import typing
from typing import Annotated, Any

import pydantic

from pytest_agenteval.errors import did_you_mean
from pytest_agenteval.judge.criteria import Criterion, Scale, parse_scale
from pytest_agenteval.judge.material import PARTS
from pytest_agenteval.metrics.labels import distinct_labels
from pytest_agenteval.metrics.params import Setting, as_list
from pytest_agenteval.suite.files import read_text
from pytest_agenteval.suite.text import beside
from pytest_agenteval.templates import placeholders

MAX_SAMPLES = 100


def _criteria(given: Any) -> list[Criterion]:
    criteria = [_criterion({"name": each} if isinstance(each, str) else each) for each in as_list(given)]
    if len({criterion.name for criterion in criteria}) < len(criteria):
        raise ValueError("two criteria have one name; rename one")
    if not any(criterion.weight for criterion in criteria):
        raise ValueError("give at least one criterion with a weight above 0")
    return criteria


def _criterion(given: Any) -> Criterion:
    keys = ("name", "description", "weight")
    if not isinstance(given, dict) or not (name := given.get("name") or given.get("description")):
        raise ValueError("a criterion is written {name: …, description: …}")
    for key in given:
        if key not in keys:
            raise ValueError(f'a criterion has no key "{key}"{did_you_mean(str(key), keys)}')
    weight = given.get("weight", 1)
    if type(weight) not in (int, float) or not 0 <= weight < math.inf:
        raise ValueError(f'the weight of "{name}" must be a number, 0 or more')
    return Criterion(str(name), str(given.get("description") or "") if given.get("name") else "", weight)


def _include(given: Any) -> list[str]:
    if not (names := [str(name) for name in as_list(given)]):
        raise ValueError(f"the judge would see nothing; choose from {', '.join(PARTS)}")
    for name in names:
        if name not in PARTS:
            raise ValueError(f'a run has no part "{name}"{did_you_mean(name, PARTS)}')
    return names


def _prompt(text: Any) -> str:
    names = placeholders(str(text))
    for name in names:
        if name != "material":
            raise ValueError(f"only {{material}} is filled in; write {{{{{name}}}}} for a literal {{{name}}}")
    if not names:
        raise ValueError("the judge would not see the run; put {material} where it belongs")
    return str(text)


def _prompt_in_file(name: Any, info: pydantic.ValidationInfo) -> str:
    where = typing.cast(Setting, info.context).where
    return _prompt(read_text(beside(where, str(name)), where))


def _labels(given: Any) -> dict[str, str]:
    if isinstance(given, dict):
        return dict(zip(distinct_labels(list(given)), (str(v or "") for v in given.values()), strict=True))
    return dict.fromkeys(distinct_labels(given), "")


Criteria = Annotated[list[Criterion] | None, pydantic.PlainValidator(_criteria)]
Include = Annotated[list[str] | None, pydantic.PlainValidator(_include)]
Labels = Annotated[dict[str, str], pydantic.PlainValidator(_labels)]
Prompt = Annotated[str | None, pydantic.PlainValidator(_prompt)]
PromptFile = Annotated[
    str | None, pydantic.PlainValidator(_prompt_in_file)
]  # holds the file's text once read
Samples = Annotated[int, pydantic.Field(ge=1, le=MAX_SAMPLES, strict=True)]
ScaleText = Annotated[Scale, pydantic.PlainValidator(parse_scale)]
