"""Permutation tests: could chance alone have made this difference?

Both tests add up one whole number per case, and ask how often shuffling would put that sum at least as far
from its mean. The sum's distribution is found by convolution, so nothing is drawn at random.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import Literal, NamedTuple

ALPHA = 0.05
EXACT_WORK = 4_000_000  # multiplications, or a third of a second; past it the normal curve is close enough
NEGLIGIBLE = 1e-30  # chances below this are dropped, which keeps the convolution narrow
SMALLEST_P = 1e-20  # well above what the dropped chances can add up to
FINEST_STEP = 120  # differences are rounded to 1/120 where their repeats have no smaller common multiple


class Pair(NamedTuple):
    """One case on both sides."""

    passed_before: int
    runs_before: int
    passed_after: int
    runs_after: int


class Test(NamedTuple):
    p_value: float  # two-sided
    direction: int  # 1 if the second side did better than chance would have it, -1 if worse
    method: Literal["exact", "normal"]


class _Term(NamedTuple):
    """What each of `cases` cases adds to the sum: the chance of each value, and the value seen in all."""

    cases: int
    chances: dict[int, float]
    mean: Fraction
    seen: int


def stratified_test(pairs: Counter[Pair], work: int = EXACT_WORK) -> Test:
    """Shuffles each case's runs between the sides. With one run a side, this is McNemar's exact test."""
    terms = []
    for pair, n in pairs.items():
        runs, passes = pair.runs_before + pair.runs_after, pair.passed_before + pair.passed_after
        if 0 < passes < runs:
            chances = _hypergeometric(runs, passes, pair.runs_after)
            terms.append(_Term(n, chances, Fraction(passes * pair.runs_after, runs), pair.passed_after))
    return _test(terms, work)


def sign_flip_test(pairs: Counter[Pair]) -> Test:
    """Flips the sign of each case's difference in pass fraction: the case is the unit."""
    gaps = [
        (Fraction(pair.passed_after, pair.runs_after) - Fraction(pair.passed_before, pair.runs_before), n)
        for pair, n in pairs.items()
    ]
    scale = min(math.lcm(*(gap.denominator for gap, _ in gaps)), FINEST_STEP)
    steps = [(step, n) for gap, n in gaps if (step := round(gap * scale))]
    unit = math.gcd(*(step for step, _ in steps))
    terms = [
        _Term(n, {0: 0.5, abs(step) // unit: 0.5}, Fraction(abs(step), 2 * unit), max(step, 0) // unit)
        for step, n in steps
    ]
    return _test(terms, EXACT_WORK)


def detectable_drop(pairs: Counter[Pair], alpha: float = ALPHA) -> Counter[Pair] | None:
    """The pairs with just enough of today's passes turned to failures, evenly, for the test to say worse."""

    def worse(lost: int) -> bool:
        test = stratified_test(_without_passes(pairs, lost), EXACT_WORK // 100)
        return test.direction < 0 and test.p_value < alpha

    too_few, enough = 0, sum(pair.passed_after * n for pair, n in pairs.items())
    if not worse(enough):
        return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if worse(middle) else (middle, enough)
    return _without_passes(pairs, enough)


def _without_passes(pairs: Counter[Pair], lost: int) -> Counter[Pair]:
    passes = sum(pair.passed_after * n for pair, n in pairs.items()) or 1
    fewer: Counter[Pair] = Counter()
    seen = taken = 0
    for pair, n in sorted(pairs.items()):
        seen += pair.passed_after * n
        share = seen * lost // passes - taken
        taken += share
        each, extra = divmod(share, n)
        fewer[pair._replace(passed_after=pair.passed_after - each)] += n - extra
        fewer[pair._replace(passed_after=pair.passed_after - each - 1)] += extra
    return +fewer


def _hypergeometric(runs: int, passes: int, drawn: int) -> dict[int, float]:
    """The chance of each number of passes among `drawn` of the runs."""

    def log_ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    total = log_ways(runs, drawn)
    return {
        k: chance
        for k in range(max(0, passes + drawn - runs), min(passes, drawn) + 1)
        if (chance := math.exp(log_ways(passes, k) + log_ways(runs - passes, drawn - k) - total)) > NEGLIGIBLE
    }


def _test(terms: list[_Term], work: int) -> Test:
    mean = sum((term.mean * term.cases for term in terms), Fraction())
    gap = sum(term.seen * term.cases for term in terms) - mean
    if gap == 0:
        return Test(1.0, 0, "exact")
    direction = 1 if gap > 0 else -1
    deviation = math.sqrt(sum(term.cases * _variance(term) for term in terms))
    # The chances that are not negligible lie within 12 deviations of the mean.
    width = min(24 * deviation, sum(term.cases * max(term.chances) for term in terms))
    if width * sum(term.cases * len(term.chances) for term in terms) > work:
        p = math.erfc(max(abs(gap) - 0.5, 0) / deviation / math.sqrt(2))
        return Test(max(p, SMALLEST_P), direction, "normal")
    lowest, chances = _sum_of(terms)
    below, above = math.floor(mean - abs(gap)), math.ceil(mean + abs(gap))
    p = math.fsum(chance for total, chance in enumerate(chances, lowest) if not below < total < above)
    # Rounded, so that a p of exactly 0.05 does not slip under it.
    return Test(max(min(float(f"{p:.10g}"), 1.0), SMALLEST_P), direction, "exact")


def _variance(term: _Term) -> float:
    mean = float(term.mean)
    return sum(chance * (value - mean) ** 2 for value, chance in term.chances.items())


def _sum_of(terms: list[_Term]) -> tuple[int, list[float]]:
    """The lowest sum worth keeping, and the chance of each sum from there up."""
    lowest, chances = 0, [1.0]
    for term in terms:
        least, most = min(term.chances), max(term.chances)
        for _ in range(term.cases):
            grown = [0.0] * (len(chances) + most - least)
            for value, chance in term.chances.items():
                span = slice(value - least, value - least + len(chances))
                grown[span] = [old + chance * each for old, each in zip(grown[span], chances, strict=True)]
            while grown[-1] < NEGLIGIBLE:
                grown.pop()
            start = next(index for index, chance in enumerate(grown) if chance >= NEGLIGIBLE)
            lowest, chances = lowest + least + start, grown[start:]
    return lowest, chances
