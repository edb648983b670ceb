"""Match modes, paths and list comparison, as functions."""

import json
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agenteval.metrics.comparing import list_score
from pytest_agenteval.suite.cells import Cell, ListCell
from pytest_agenteval.suite.matching import TooSlow, compile_regex, leaves, matches, parse_mode, pick

MODES = ["exact", "ci", "numeric", "numeric:0.5", "fuzzy", "fuzzy:0.3", "regex"]

numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
data = st.recursive(
    st.none() | st.booleans() | numbers | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("actual", "expected", "mode", "result"),
    [
        (6.0, 6, "exact", True),
        ("6", 6, "exact", False),
        ("Soup", "soup", "exact", False),
        ([1, 2], [2, 1], "exact", False),
        ({"a": 1, "b": 2}, {"a": 1}, "exact", False),
        ({"1": "x"}, {1: "x"}, "exact", True),
        (None, "", "exact", False),
        (0, None, "exact", False),
        (42, Cell("42"), "exact", True),
        ("42", Cell("42"), "exact", True),
        (1.5, Cell("1.50"), "exact", True),
        (True, Cell("TRUE"), "exact", True),
        (True, Cell("1"), "exact", False),
        (501, Cell("00501"), "exact", False),
        ("42.0", Cell("42"), "exact", False),
        (None, Cell("null"), "exact", False),
        (9007199254740992, Cell("9007199254740993"), "exact", False),
        (" new\tYORK\n", "New York", "ci", True),
        ("STRASSE", "Straße", "ci", True),
        ("cafe\u0301", "café", "ci", True),
        ("1 28", "128", "ci", False),
        (["A"], ["a"], "ci", True),
        (0.1 + 0.2, 0.3, "numeric", True),
        (" 1,234.0 ", 1234, "numeric", True),
        ("12,34", 1234, "numeric", False),
        (10_000_000_001, 10_000_000_000, "numeric", False),
        (1.1, 1, "numeric:0.1", True),
        (1.11, 1, "numeric:0.1", False),
        (-105, -100, "numeric:5%", True),
        (106, 100, "numeric:5%", False),
        ("about 8", 8, "numeric:1", False),
        ("nan", 8, "numeric:1", False),
        (float("inf"), 8, "numeric:1", False),
        ("Tomato soop", "tomato soup", "fuzzy", True),  # 2 * 10 / 22 = 0.909
        ("Tomato soop", "tomato soup", "fuzzy:0.91", False),
        ("10000000", "1000000", "fuzzy", False),
        ("", "a", "fuzzy", False),
        ("ORD-12", r"ORD-\d+", "regex", True),
        ("ORD-12\n", r"ORD-\d+", "regex", False),
        ("ab", "a|b", "regex", False),
        (12, r"\d+", "regex", True),
        (None, ".*", "regex", False),
    ],
)
def test_a_mode_decides(actual, expected, mode, result):
    assert matches(actual, expected, mode) is result


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("coerce", [False, True])
def test_8_is_not_128_and_true_is_not_1(mode, coerce):
    pairs = [(actual, expected) for actual in (128, "128") for expected in (8, "8", Cell("8"))]
    pairs += [(True, 1), (1, True), (False, 0), ([True], [1]), ("true", 1), (True, Cell("1"))]
    assert [pair for pair in pairs if matches(*pair, mode, coerce)] == []


def test_a_json_cell_matches_its_list_and_its_text():
    cell = ListCell([1])
    cell.text = "[ 1 ]"
    assert [matches(each, cell) for each in ([1], "[ 1 ]", "[2]")] == [True, True, False]


@given(data, st.sampled_from(MODES[:-1]), st.booleans())
def test_a_value_matches_its_own_copy(value, mode, coerce):
    assert matches(json.loads(json.dumps(value)), value, mode, coerce)


@given(data, data, st.booleans())
def test_exact_is_symmetric(one, other, coerce):
    assert matches(one, other, coerce=coerce) == matches(other, one, coerce=coerce)


@given(numbers | st.booleans())
def test_a_cell_or_coerced_text_matches_what_it_spells_and_plain_text_does_not(value):
    text = json.dumps(value)
    assert matches(value, Cell(text))
    assert matches(text, value, coerce=True)
    assert not matches(value, text)


@given(st.integers(0), st.integers(1, 3), st.booleans())
def test_leading_zeros_make_an_id(number, zeros, coerce):
    assert not matches(number, Cell("0" * zeros + str(number)), coerce=coerce)


@given(st.integers(-500, 500), st.integers(-500, 500), st.integers(0, 500))
def test_a_tolerance_holds_to_the_cent(actual, expected, tolerance):
    result = matches(actual / 100, expected / 100, f"numeric:{tolerance / 100}")
    assert result == (abs(actual - expected) <= tolerance)


@given(st.text("abc", min_size=1, max_size=12), st.text("abc", min_size=1, max_size=12), st.integers(1, 20))
def test_fuzzy_is_twice_the_common_subsequence_over_both_lengths(one, other, twentieths):
    row = [0] * (len(other) + 1)
    for letter in one:
        above, row = row, [0]
        for n, against in enumerate(other):
            row.append(above[n] + 1 if letter == against else max(above[n + 1], row[n]))
    similarity = Fraction(2 * row[-1], len(one) + len(other))
    assert matches(one, other, f"fuzzy:{twentieths / 20}") == (similarity >= Fraction(twentieths, 20))


@given(data)
def test_every_leaf_is_found_at_its_path(value):
    for path, leaf in leaves(value):
        assert pick(value, ".".join(path)) is leaf


def test_a_path_takes_indexes_and_dotted_keys():
    value = {"items": [{"sku": "A"}, {"sku": "B"}], "a.b": 1}
    assert [pick(value, path) for path in ("items[1].sku", "items.-2.sku", "a.b")] == ["B", "A", 1]
    for path in ("items.2", "items.sku", "items.0.sku.0", "nothing"):
        with pytest.raises(LookupError):
            pick(value, path)


@pytest.mark.parametrize("mode", ["fuzy", "fuzzy:85", "fuzzy:0", "numeric:-1", "numeric:x", "ci:1", ""])
def test_a_bad_mode_is_refused(mode):
    with pytest.raises(ValueError, match=r"write|did you mean|choose from"):
        parse_mode(mode)


def test_fuzzy_on_megabytes_is_settled_by_length_or_refused():
    assert not matches("ab" * 2_500_000, "a short answer", "fuzzy")
    with pytest.raises(TooSlow):
        matches("ab" * 500_000, "ba" * 500_000, "fuzzy")


@pytest.mark.parametrize("pattern", ["(", "a{1000000000}", "((a{1000}){1000}){1000}"])
def test_a_pattern_that_cannot_be_compiled_in_good_time_is_refused(pattern):
    with pytest.raises(ValueError, match="regular expression"):
        compile_regex(pattern)


items = st.lists(st.sampled_from([0, 1, True, "1", "a", None, [1], [True], {"a": 1}, {"a": "1"}]), max_size=8)


@given(items, items)
def test_f1_counts_the_items_that_two_lists_share(actual, expected):
    shared = (Counter(map(json.dumps, actual)) & Counter(map(json.dumps, expected))).total()
    f1 = 2 * shared / (len(actual) + len(expected)) if actual or expected else 1
    assert list_score(actual, expected, None, None, False).value == pytest.approx(f1)


def test_long_lists_are_compared_without_trying_every_pair():
    expected = [{"sku": Cell(str(n))} for n in range(30_000)] + [{"sku": "1"}] * 10_000
    actual = [{"sku": n} for n in reversed(range(30_000))] + [{"sku": 1}] * 10_000
    assert list_score(actual, expected, ["sku"], None, False).value == 0.75
