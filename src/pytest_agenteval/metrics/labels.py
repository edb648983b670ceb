"""Reads labels the same way on both sides of a confusion matrix."""

from typing import Any

from pytest_agenteval.errors import did_you_mean
from pytest_agenteval.metrics.params import as_list
from pytest_agenteval.metrics.reading import brief, expected_at
from pytest_agenteval.records import Case
from pytest_agenteval.suite.cells import ListCell
from pytest_agenteval.templates import as_text


def label_of(value: Any) -> str:
    """Labels are compared as text, so that a cell's `3` or `TRUE` is the output's 3 or true."""
    text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return text.lower() if text.lower() in ("true", "false") else str(text)


def expected_label(
    case: Case, expected_path: str | None, labels: Any, path: str | None = None, **_: Any
) -> str:
    expected = expected_at(case, path, expected_path)
    if isinstance(expected, ListCell):
        expected = expected.text
    if expected is None or isinstance(expected, dict | list):
        raise ValueError(f"{brief(expected)} is no label; point `expected_path` at one")
    label = label_of(expected)
    if labels and label not in labels:
        raise ValueError(f'the expected label "{label}" is not in `labels`{did_you_mean(label, labels)}')
    return label


def distinct_labels(given: Any) -> list[str]:
    labels = [label_of(each) for each in as_list(given)]
    if len(set(labels)) != len(labels) or len(labels) < 2 or "" in labels:
        raise ValueError("list two labels or more, each once")
    return labels
