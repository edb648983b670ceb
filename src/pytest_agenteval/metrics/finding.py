"""Finds the metric that a `type` names, for one suite."""

import dataclasses
from pathlib import Path

from pytest_agenteval.errors import Invalid, Where, did_you_mean, short_path
from pytest_agenteval.metrics.registry import Metric, built_in_metrics, users_metrics
from pytest_agenteval.suite.imports import resolve
from pytest_agenteval.suite.schema import Suite


def find_metric(type_: str, where: Where, suite: Suite) -> Metric:
    if ":" in type_:
        return _imported(type_, where)
    if len(nearest := _nearest(type_, suite)) > 1:
        files = " and ".join(short_path(each.file) for each in nearest)
        raise Invalid(f'{where}: the metric "{type_}" is defined in {files}; write module:{type_}')
    if found := nearest[0] if nearest else built_in_metrics().get(type_):
        return found
    known = [*(name for name in list(users_metrics) if _nearest(name, suite)), *built_in_metrics()]
    raise Invalid(
        f'{where}: unknown metric type "{type_}"{did_you_mean(type_, known)} '
        "(your own needs @metric in a conftest.py or the agent's module, or is written module:name)"
    )


def _imported(type_: str, where: Where) -> Metric:
    function = resolve(type_, where)
    if not callable(function):
        raise Invalid(f'{where}: "{type_}" is not a function; a metric is a function of a Run')
    if isinstance(defined := getattr(function, "agenteval_metric", None), Metric):
        return defined if defined.function is function else dataclasses.replace(defined, function=function)
    return Metric(type_.rpartition(":")[2], function, {})


def _nearest(name: str, suite: Suite) -> list[Metric]:
    """Users' metrics of this name that have the best claim. As with fixtures, the nearest conftest wins."""
    if name not in users_metrics:
        return []
    folder = suite.path.parent.resolve()
    ranks = {each: rank for each in users_metrics[name].values() if (rank := _rank(each, folder))}
    if (agents := _of_agent(name, suite)) and agents.file.name != "conftest.py":
        ranks[agents] = (len(folder.parts), 1)
    return [each for each, rank in ranks.items() if rank == max(ranks.values())]


def _of_agent(name: str, suite: Suite) -> Metric | None:
    if (reference := suite.spec.agent.python) is None:
        return None
    try:
        found = resolve(f"{reference.partition(':')[0]}:{name}", suite.spec.agent.at("python"))
    except Invalid:
        return None
    return getattr(found, "agenteval_metric", None)


def _rank(defined: Metric, folder: Path) -> tuple[int, int] | None:
    file = defined.file
    is_conftest = file.name == "conftest.py"
    if folder.is_relative_to(file.parent) or (file.is_relative_to(folder) and not is_conftest):
        return min(len(file.parent.parts), len(folder.parts)), 2 if is_conftest else 0
    # What another suite happens to have imported must not change what this one measures.
    others = (parent for parent in file.parents if not folder.is_relative_to(parent))
    if is_conftest or defined.name in built_in_metrics() or any(any(p.glob("suite.y*ml")) for p in others):
        return None
    return 0, 0
