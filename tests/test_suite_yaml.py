"""How YAML is read."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_agenteval.errors import Invalid, Problems
from pytest_agenteval.suite.yamlfile import parse_yaml


def read(text):
    problems = Problems()
    value, _ = parse_yaml(text, Path("x.yaml"), problems)
    problems.raise_any()
    return value


TEXTS = "NO no on Off y 0123 007 1:30 2026-03-01 2026-03-01T10:00:00Z 0x1F 1_000 +48123456 12e34 = << 1.2.3"


@pytest.mark.parametrize("typed", TEXTS.split())
def test_what_only_looks_like_a_number_or_boolean_is_text(typed):
    assert read(f"value: {typed}") == {"value": typed}


def test_numbers_booleans_and_null_keep_their_types():
    values = read("[0, -12, 1.10, .5, 1e-3, 2.5e3, true, False, null, ~, '1', !!str 2, !!int '3']")
    assert repr(values) == "[0, -12, 1.1, 0.5, 0.001, 2500.0, True, False, None, None, '1', '2', 3]"


def test_anchors_and_merge_keys_work_as_in_pyyaml():
    text = """
a: &a {x: 1, y: &list [1, 2]}
b: &b {<<: *a, z: 3, x: 5}
c:
  y: own
  <<: [*b, {w: 1, z: 9}]
d: [*list, {"<<": 1}]
"""
    assert read(text) == yaml.safe_load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: {c: 1, c: 2}", 'x.yaml:2: the key "c" is repeated'),
        ("a:\n\tb: 1", "x.yaml:2: not valid YAML.*indent with spaces"),
        ("a: 1\nb: Note: this", "x.yaml:2: not valid YAML.*in quotes"),
        ('a: 1\nb: "C:\\dir"', "x.yaml:2: not valid YAML.*single quotes"),
        ("a: 'open\nb: 1", "from line 1.*close the quote"),
        ("- a:\xa01\n  b: 2", "no-break space on line 1"),
        ("```yaml\na: 1\n```", "Markdown fence on line 1"),
        ("a: é\nb: \x1b", "x.yaml:2: YAML does not allow the character U\\+001B"),
        ("a: 1\n---\nb: 2", "x.yaml:3: a second YAML document"),
        ("a: &a [*a]", "no finished &a"),
        ("a: !!python/name:os.getcwd ''", "the tag !!python/name:os.getcwd is not supported"),
        ("a: {{ name }}", "x.yaml:1: a list or mapping is used as a key"),
        ("input: {text: Hello, world}", '"world" is read as a key with no value'),
        ("input: {days:1}", "put a space after each colon"),
        ("a: {<<: 1}", "takes a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(Invalid, match=message):
        read(text)


texts = st.text().filter(lambda text: "e" not in text.lower())  # PyYAML leaves the text 1e-3 unquoted
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts | st.integers(), inner),
    max_leaves=12,
)


@given(data, st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_what_pyyaml_writes_is_read_back(value, braces, ending):
    text = yaml.safe_dump(value, default_flow_style=braces, sort_keys=False, line_break=ending)
    assert repr(read(text)) == repr(value)


@given(
    st.lists(st.sampled_from([*"[]{},'\"\n\t#|>?!%", ": ", "- ", "  ", "&a ", "*a", "<<", "a", "1", "---"]))
)
def test_any_text_is_read_or_refused_with_a_place(pieces):
    try:
        read("".join(pieces))
    except Invalid as invalid:
        assert all(problem.startswith("x.yaml:") for problem in invalid.problems)  # noqa: PT017
