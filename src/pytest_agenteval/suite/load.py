"""Loads a suite, or says everything that is wrong with it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.garbage import building_for_good
from pytest_agenteval.suite.imports import adopt
from pytest_agenteval.suite.limits import MAX_PROBLEMS_PER_FILE
from pytest_agenteval.suite.merge import counterpart
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.recognize import is_suite
from pytest_agenteval.suite.schema import Model, Suite, SuiteSpec, model_keys
from pytest_agenteval.suite.sources import read_cases
from pytest_agenteval.suite.spec import read_spec, shown
from pytest_agenteval.suite.text import decode
from pytest_agenteval.suite.yamlfile import parse_yaml

__all__ = ["is_suite", "load_suite", "parse_model"]


@building_for_good()
def load_suite(path: Path) -> Suite:
    """Raises Invalid, with the problems of suite.yaml and of its case files together."""
    path = Path(os.path.abspath(path))  # agents may change the working folder
    problems = Problems()
    data, place = parse_yaml(decode(path, Where(path)), path, problems)
    if not isinstance(data, dict):
        raise Invalid(f'{place}: a suite is a mapping, not {shown(data)}; give it "agent:" and "cases:"')
    spec = read_spec(SuiteSpec, data, place, problems)
    problems.sort(key=_by_line)
    cases = read_cases(data["cases"], place.at("cases"), problems) if "cases" in data else []
    problems.raise_any()
    spec.name = spec.name or path.parent.name
    suite = Suite(path, spec, cases)
    Problems(islice(_mocks_of_nothing(suite), MAX_PROBLEMS_PER_FILE)).raise_any()
    adopt(path, {case.where.file for case in cases})
    return suite


def parse_model(value: str | dict[str, Any], where: Where) -> Model:
    """A model named outside the suite's own keys: in an option, or in a metric's params."""
    try:
        keys = model_keys(value)
    except ValueError as error:
        raise Invalid(f"{where}: {error}") from None
    if not isinstance(keys, dict):
        raise Invalid(f"{where}: {shown(value)} is not a model; write it as in OpenAI:gpt-4o-mini")
    problems = Problems()
    model = read_spec(Model, keys, Place(*where), problems)
    problems.raise_any()
    return model


def _by_line(problem: str) -> int:
    line = problem.partition(": ")[0].rpartition(":")[2]
    return int(line) if line.isdecimal() else 0


def _mocks_of_nothing(suite: Suite) -> Iterator[str]:
    shared = suite.spec.integrations
    added = (own for case in suite.cases for own in case.integrations if not counterpart(own, shared))
    for spec in (*shared, *added):
        if not spec.class_name:
            names = [other.name for other in shared if other.class_name and spec not in shared]
            fix = did_you_mean(spec.name, names) or '; add "interface: module:Class" or "class: module:Class"'
            yield f'{spec.at()}: the integration "{spec.name}" names no class to mock{fix}'
