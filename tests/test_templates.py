"""`{name}` in prompts and mock replies, and `${VAR}` in addresses."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agenteval.templates import fill, fill_environment, placeholders, variables

names = st.sampled_from(["a", "user_id", "_x1", "żółw"])
words = st.text(st.characters(exclude_characters="{}"))
hostile = st.text() | st.sampled_from(["{a}", "{{a}}", "{{ y }}", "\\1", "\\g<0>", "${HOME}", "{", "}"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner) | st.dictionaries(words, inner),
    max_leaves=8,
)


@given(st.lists(st.tuples(words, names, st.booleans())), hostile)
def test_names_and_escapes_are_filled_as_by_str_format(parts, value):
    template = "".join(text + ("{{%s}}" if escaped else "{%s}") % name for text, name, escaped in parts)
    used = [name for _, name, escaped in parts if not escaped]
    values = {name: name + value for name in used}
    assert placeholders(template) == used
    assert fill(template, values) == template.format(**values)


@given(json_values, st.sampled_from([None, 2]))
def test_json_in_a_template_stays(value, indent):
    text = json.dumps(value, indent=indent)
    assert (placeholders(text), fill(text, {})) == ([], text)


@given(json_values.filter(lambda value: not isinstance(value, str)))
def test_a_value_that_is_not_text_goes_in_as_json(value):
    assert json.loads(fill('{"outer": {"inner": {a}}}', {"a": value})) == {"outer": {"inner": value}}


@pytest.mark.parametrize("text", ["{}", "{ a }", "{{ a }}", "{1}", "{a.b}", "{a:>5}", "{a", "a}"])
def test_other_braces_stay(text):
    assert fill(text, {"a": "filled"}) == text


def test_an_unknown_name_is_an_error():
    with pytest.raises(KeyError, match="dys"):
        fill("{dys}", {"days": 1})


def test_variables_are_read_once(monkeypatch):
    monkeypatch.setenv("OUTER", "${INNER}\\1")
    monkeypatch.delenv("INNER", raising=False)
    assert variables("$OUTER/${OUTER}/{x}") == ["OUTER"]
    assert fill_environment("$OUTER/${OUTER}/{x}") == "$OUTER/${INNER}\\1/{x}"
    with pytest.raises(KeyError, match="INNER"):
        fill_environment("${INNER}")
