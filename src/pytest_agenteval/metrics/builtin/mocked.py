"""Checks of the mocks."""

from typing import Any

from pytest_agenteval.errors import Invalid, did_you_mean
from pytest_agenteval.metrics.builtin.tools import count_calls
from pytest_agenteval.metrics.comparing import check_items, check_leaves, is_slow, leaves_score, list_score
from pytest_agenteval.metrics.params import ModeText, Text, Texts, as_list
from pytest_agenteval.metrics.reading import lacks
from pytest_agenteval.metrics.registry import Score, Unmeasurable, metric
from pytest_agenteval.records import Case, MockCall, Run
from pytest_agenteval.suite.schema import IntegrationSpec, Suite


def _integrations(suite: Suite, **_: Any) -> list[IntegrationSpec]:
    found = [*suite.spec.integrations, *(each for case in suite.cases for each in case.integrations)]
    if not found:
        raise ValueError("the suite has no mocks; add them under `integrations`")
    return found


def _check_method(suite: Suite, method: str, **_: Any) -> None:
    """A misspelt method is never called, which would pass for good behaviour."""
    from pytest_agenteval.suite.imports import resolve

    known = []
    for spec in {(each.name, each.class_, each.interface): each for each in _integrations(suite)}.values():
        for reference in filter(None, (spec.class_, spec.interface)):
            try:
                names = [name for name in dir(resolve(reference, spec.at())) if not name.startswith("_")]
            except Invalid:
                return  # the mocks say what is wrong with it
            known += [f"{spec.name}.{name}" if "." in method else name for name in names]
    if method not in known:
        raise ValueError(f'no mock has a method "{method}"{did_you_mean(method, known)}')


def _calls_to(run: Run, method: str) -> list[MockCall]:
    return [
        call for call in run.trace.mock_calls if method in (call.method, f"{call.integration}.{call.method}")
    ]


@metric(check=_check_method)
def mock_called(
    run: Run, method: Text, args: dict[str, Any] | None = None, coerce: bool = False
) -> Score[int]:
    """Number of calls to a mock's method, or of those with these arguments."""
    return count_calls([call.args for call in _calls_to(run, method)], args, coerce)


def _expected_calls(case: Case, method: str, arg: str | None, key: Any, fields: Any, **_: Any) -> list[Any]:
    name = method.rpartition(".")[2]
    by_method = case.expected.get("mock_calls")
    if not isinstance(by_method, dict) or (expected := by_method.get(method, by_method.get(name))) is None:
        raise lacks(f"mock_calls.{name}")
    items = as_list(expected)
    if arg and arg not in (key or ()) and all(isinstance(item, dict) and arg in item for item in items):
        items = _arguments(items, arg)  # they were written as whole calls
    return check_items(items, f"expected.mock_calls.{name}", key, fields)


def _arguments(calls: list[dict[str, Any]], arg: str) -> list[Any]:
    return [item for call in calls if arg in call for item in as_list(call[arg])]


@metric(share=True, check=_check_method, needs=_expected_calls)
def mock_calls(
    run: Run,
    method: Text,
    arg: Text | None = None,
    key: Texts | None = None,
    fields: Texts | None = None,
    coerce: bool = False,
    skip_failed: bool = False,
) -> Score[float]:
    """F1 of a method's calls, or of one argument, against expected.mock_calls.<method>."""
    expected = _expected_calls(run.case, method, arg, key, fields)
    made = [call.args for call in _calls_to(run, method) if call.error is None or not skip_failed]
    if arg and made and not any(arg in args for args in made):
        raise Unmeasurable(f'no call to {method} had the argument "{arg}"{did_you_mean(arg, made[0])}')
    return list_score(_arguments(made, arg) if arg else made, expected, key, fields, coerce)


def _expected_state(case: Case, modes: dict[str, str] | None, **_: Any) -> Any:
    if "state" not in case.expected:
        raise lacks("state")
    return check_leaves(case.expected["state"], "expected.state", modes)


@metric(share=True, check=_integrations, needs=_expected_state, slow=is_slow)
def final_state(run: Run, modes: dict[str, ModeText] | None = None, coerce: bool = False) -> Score[float]:
    """Share of the leaves of expected.state that the mocks' data match after the run."""
    expected = _expected_state(run.case, modes)
    if run.trace.state is None:
        raise Unmeasurable("the run holds no mocks' data")
    return leaves_score(run.trace.state, expected, modes, coerce)
