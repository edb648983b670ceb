"""Checks of the mocks."""

from collections.abc import Iterator
from typing import Any

from pytest_agenteval.errors import Invalid, did_you_mean
from pytest_agenteval.metrics.builtin.tools import count_calls
from pytest_agenteval.metrics.comparing import (
    calls_score,
    check_items,
    check_leaves,
    is_slow,
    leaves_score,
    list_score,
)
from pytest_agenteval.metrics.params import ModeText, Text, Texts, as_list
from pytest_agenteval.metrics.reading import lacks
from pytest_agenteval.metrics.registry import Score, Unmeasurable, metric
from pytest_agenteval.mocks.design import Method, design_mock
from pytest_agenteval.records import Case, MockCall, Run
from pytest_agenteval.suite.schema import IntegrationSpec, Suite


def _integrations(suite: Suite) -> Iterator[IntegrationSpec]:
    yield from suite.spec.integrations
    for case in suite.cases:
        yield from case.integrations


def _check_mocks(suite: Suite, **_: Any) -> None:
    if not any(_integrations(suite)):
        raise ValueError("the suite has no mocks; add them under `integrations`")


def _check_method(suite: Suite, method: str, args: Any = None, arg: str | None = None, **_: Any) -> None:
    """What is misspelt is never called, which would pass for good behaviour."""
    _check_mocks(suite)
    known: dict[str, Method] = {}
    for spec in _integrations(suite):
        if spec.interface or spec.class_:
            try:
                methods = design_mock(spec).methods
            except Invalid:
                return  # the mocks say what is wrong with it
            known |= {
                f"{spec.name}.{name}" if "." in method else name: each for name, each in methods.items()
            }
        if method in known:
            break
    else:
        raise ValueError(f'no mock has a method "{method}"{did_you_mean(method, known)}')
    if (takes := known[method].arguments) is not None:
        for name in [arg] if arg else args or ():
            if name not in takes:
                raise ValueError(f'{method} has no argument "{name}"{did_you_mean(name, takes)}')


def _state(run: Run) -> dict[str, Any]:
    if run.trace.state is None:
        raise Unmeasurable("this run had no mocks")
    return run.trace.state


def _calls_to(run: Run, method: str) -> list[MockCall]:
    _state(run)  # without mocks, the calls went elsewhere
    return [c for c in run.trace.mock_calls if method in (c.method, f"{c.integration}.{c.method}")]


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
    if not (arg or key or all(item and isinstance(item, dict) for item in items)):
        raise ValueError(
            f"`expected.mock_calls.{name}` must list each call's arguments by name; or set `arg`"
        )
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
    if arg or key or fields:
        return list_score(_arguments(made, arg) if arg else made, expected, key, fields, coerce)
    return calls_score(made, expected, coerce)


def _expected_state(case: Case, modes: dict[str, str] | None, **_: Any) -> Any:
    if "state" not in case.expected:
        raise lacks("state")
    return check_leaves(case.expected["state"], "expected.state", modes)


@metric(share=True, check=_check_mocks, needs=_expected_state, slow=is_slow)
def final_state(run: Run, modes: dict[str, ModeText] | None = None, coerce: bool = False) -> Score[float]:
    """Share of the leaves of expected.state that the mocks' data match after the run."""
    expected = _expected_state(run.case, modes)
    return leaves_score(_state(run), expected, modes, coerce)
