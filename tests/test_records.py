"""A run comes back from its JSON as it went in."""

import json

from hypothesis import given
from hypothesis import strategies as st

from pytest_agenteval.records import (
    Case,
    Event,
    Failure,
    Fault,
    Measurement,
    MockCall,
    ModelCall,
    Run,
    ToolCall,
    Trace,
    Usage,
    dump_run,
    load_run,
    plain,
)

# Lone high surrogates too. A low one after a high one would be read back as one character.
texts = st.text(st.characters(max_codepoint=0xDBFF) | st.sampled_from("😀\ud800\u2028\0"), max_size=8)
numbers = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.booleans() | st.integers() | numbers | texts
data = st.recursive(
    st.none() | scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
mappings = st.dictionaries(texts, data, max_size=2)
steps = st.one_of(
    st.builds(
        ModelCall,
        model=texts,
        request=mappings,
        reply=mappings,
        usage=st.builds(Usage, st.integers(0)),
        cost_usd=numbers,
    ),
    st.builds(ToolCall, name=texts, args=data, result=data),
    st.builds(MockCall, integration=texts, method=texts, args=mappings),
    st.builds(Event, name=texts, message=texts),
)
runs = st.builds(
    Run,
    case=st.builds(Case, id=texts, input=data, expected=mappings),
    candidate=texts,
    output=data,
    metrics=st.dictionaries(
        texts, st.builds(Measurement, value=st.none() | scalars, reason=texts, details=data), max_size=2
    ),
    failure=st.none() | st.builds(Failure, texts, texts),
    errors=st.lists(st.builds(Fault, texts, texts), max_size=1),
    trace=st.builds(Trace, steps=st.lists(steps, max_size=3), printed=texts),
)


@given(runs)
def test_round_trip(run):
    stored = dump_run(run)
    stored.decode("utf-8")
    assert repr(load_run(stored)) == repr(run)  # which, unlike ==, tells True from 1


def test_what_json_lacks_becomes_text():
    cycle = []
    cycle.append(cycle)
    output = plain({1: {"b", "a"}, "nan": float("nan"), "bytes": b"\xff", "cycle": cycle, "pair": (1, 2)})
    stored = json.loads(dump_run(Run(case=Case("a"), candidate="c", output=output)))
    assert stored["output"] == {
        "1": ["a", "b"],
        "nan": "nan",
        "bytes": "\\xff",
        "cycle": ["<cycle>"],
        "pair": [1, 2],
    }
    assert list(stored)[:8] == [
        "format_version",
        "case_id",
        "candidate",
        "repeat",
        "status",
        "input",
        "output",
        "metrics",
    ]
