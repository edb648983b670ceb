"""Our statistics against scipy, numpy and counting by brute force."""

import itertools
import runpy
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy

from pytest_agenteval.results import stats
from pytest_agenteval.results.permutation import Pair, detectable_drop, sign_flip_test, stratified_test

simulation = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "simulate.py"))


def outcomes(most):
    return st.lists(st.booleans(), min_size=1, max_size=most)


def pairs_of(cases):
    return Counter(Pair(sum(before), len(before), sum(after), len(after)) for before, after in cases)


def one_repeat(regressed, improved, steady=0):
    return +Counter({Pair(1, 1, 0, 1): regressed, Pair(0, 1, 1, 1): improved, Pair(1, 1, 1, 1): steady})


@given(outcomes(200))
def test_the_interval_is_wilsons(cases):
    expected = scipy.binomtest(sum(cases), len(cases)).proportion_ci(method="wilson")
    assert stats.interval(Counter((passed, 1) for passed in cases)) == pytest.approx(tuple(expected))


def test_repeats_do_not_narrow_the_interval():
    assert stats.interval(Counter({(50, 50): 4, (0, 50): 1})) == stats.interval(
        Counter({(1, 1): 4, (0, 1): 1})
    )


@given(st.lists(outcomes(5), min_size=1, max_size=6))
def test_pass_k_is_the_share_of_all_choices_of_k_repeats(cases):
    every, some = stats.pass_k(Counter((sum(case), len(case)) for case in cases))
    assert list(every) == list(some) == [str(k + 1) for k in range(min(map(len, cases)))]
    for k in every:
        choices = [list(itertools.combinations(case, int(k))) for case in cases if len(case) >= int(k)]
        for ours, rule in ((every, all), (some, any)):
            assert ours[k] == pytest.approx(
                numpy.mean([numpy.mean(list(map(rule, each))) for each in choices])
            )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.sampled_from([0.5, 0.95]))
def test_percentiles_are_numpys(values, share):
    assert stats.percentile(values, share) == pytest.approx(numpy.quantile(values, share), abs=1e-6)


def test_holms_correction():
    assert stats.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert stats.holm([0.9, 0.8]) == [1, 1]


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 1000))
def test_one_repeat_gives_mcnemars_exact_test(regressed, improved, steady):
    test = stratified_test(one_repeat(regressed, improved, steady))
    assert test.p_value == pytest.approx(
        scipy.binomtest(regressed, regressed + improved).pvalue, abs=1e-19, rel=1e-8
    )
    assert (test.direction, test.method) == (numpy.sign(improved - regressed), "exact")


@given(st.lists(st.tuples(outcomes(3), outcomes(3)), min_size=1, max_size=3))
def test_the_p_value_is_the_share_of_all_shuffles_within_cases(cases):
    shuffles = [map(sum, itertools.combinations(before + after, len(after))) for before, after in cases]
    totals = [sum(each) for each in itertools.product(*shuffles)]
    mean = Fraction(sum(totals), len(totals))
    gap = abs(sum(sum(after) for _, after in cases) - mean)
    expected = sum(abs(total - mean) >= gap for total in totals) / len(totals)
    assert stratified_test(pairs_of(cases)).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("before", "after", "runs"), [(10, 4, 10), (3, 0, 3), (25_200, 24_900, 50_000)])
def test_one_case_gives_fishers_exact_test(before, after, runs):
    expected = scipy.fisher_exact([[before, runs - before], [after, runs - after]]).pvalue
    assert stratified_test(Counter([Pair(before, runs, after, runs)])).p_value == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(
    ("regressed", "improved", "method"),
    [(1050, 950, "exact"), (2060, 1940, "normal"), (50_300, 49_700, "normal")],
)
def test_past_the_exact_tests_size_the_p_value_stays_close(regressed, improved, method):
    test = stratified_test(one_repeat(regressed, improved))
    assert test.method == method
    assert test.p_value == pytest.approx(scipy.binomtest(regressed, regressed + improved).pvalue, abs=1e-4)


@given(st.lists(st.tuples(outcomes(5), outcomes(5)), min_size=1, max_size=8))
def test_the_sign_flip_test_is_the_share_of_all_flips(cases):
    gaps = [Fraction(sum(b), len(b)) - Fraction(sum(a), len(a)) for a, b in cases]
    totals = [sum(flipped) for flipped in itertools.product(*((gap, -gap) for gap in gaps))]
    expected = sum(abs(total) >= abs(sum(gaps)) for total in totals) / len(totals)
    assert sign_flip_test(pairs_of(cases)).p_value == pytest.approx(expected)


def test_six_cases_must_regress_before_one_repeat_can_show_it():
    # 2 / 2**5 is 0.0625, and 2 / 2**6 is 0.031.
    assert detectable_drop(one_repeat(0, 0, steady=5)) is None
    assert detectable_drop(one_repeat(1, 0, steady=19)) == one_repeat(6, 0, steady=14)


@pytest.mark.parametrize(("cases", "repeats"), simulation["SIZES"])
def test_an_unchanged_agent_is_seldom_called_worse_or_better(cases, repeats):
    assert simulation["false_alarms"](cases, repeats, 0.5) <= 0.05


@pytest.mark.parametrize(("cases", "repeats"), simulation["SIZES"])
def test_the_interval_covers_the_true_rate(cases, repeats):
    assert min(simulation["coverage"](cases, repeats, rate, trials=500) for rate in (0.2, 0.5, 0.9)) >= 0.9


def test_a_real_drop_is_found():
    worse, better = simulation["verdicts"](100, 5, 0.8, 0.15, trials=100)
    assert worse > 0.9
    assert better == 0
