"""Simulates agents whose true pass rate is known, and prints how often our statistics are right.

python benchmarks/simulate.py
"""

import random
from collections import Counter

from tabulate import tabulate

from pytest_agenteval.results.permutation import ALPHA, Pair, stratified_test
from pytest_agenteval.results.stats import interval

SIZES = [(cases, repeats) for cases in (5, 20, 100) for repeats in (1, 5)]
RATES = [tenths / 10 for tenths in range(2, 10)]
TRIALS = 2000
START = 0.8  # the true pass rate before a drop
POWER = 0.8


def draw_cases(rng, cases, rate):
    """Each case's own chance to pass. Cases differ a lot, as real ones do, and their mean is `rate`."""
    return [rng.betavariate(2 * rate, 2 * (1 - rate)) for _ in range(cases)]


def passes(rng, chance, repeats):
    return sum(rng.random() < chance for _ in range(repeats))


def verdicts(cases, repeats, rate, drop, trials):
    """The shares of trials called worse and better, when every case's chance shrinks alike."""
    rng = random.Random(f"{cases} {repeats} {rate} {drop}")
    called = Counter()
    for _ in range(trials):
        test = stratified_test(
            Counter(
                Pair(
                    passes(rng, chance, repeats),
                    repeats,
                    passes(rng, chance * (1 - drop / rate), repeats),
                    repeats,
                )
                for chance in draw_cases(rng, cases, rate)
            )
        )
        called[test.direction] += test.p_value < ALPHA
    return called[-1] / trials, called[1] / trials


def false_alarms(cases, repeats, rate, trials=TRIALS):
    return sum(verdicts(cases, repeats, rate, 0, trials))


def coverage(cases, repeats, rate, trials=TRIALS):
    rng = random.Random(f"{cases} {repeats} {rate}")
    covered = 0
    for _ in range(trials):
        chances = draw_cases(rng, cases, rate)
        low, high = interval(Counter((passes(rng, chance, repeats), repeats) for chance in chances))
        covered += low <= rate <= high
    return covered / trials


def drop_found(cases, repeats, trials=TRIALS // 2):
    """The smallest true drop, in points, that is called worse four times in five."""

    def found(points):
        return verdicts(cases, repeats, START, points / 100, trials)[0] >= POWER

    missed, enough = 0, round(100 * START)
    if not found(enough):
        return None
    while enough - missed > 1:
        middle = (missed + enough) // 2
        missed, enough = (missed, middle) if found(middle) else (middle, enough)
    return enough


def main():
    rows = []
    for cases, repeats in SIZES:
        alarms = max(false_alarms(cases, repeats, rate) for rate in RATES)
        covered = min(coverage(cases, repeats, rate) for rate in RATES)
        drop = drop_found(cases, repeats)
        rows.append([cases, repeats, f"{alarms:.1%}", f"{covered:.1%}", f"{drop} points" if drop else "none"])
    header = ["Cases", "Repeats", "False alarms, at most", "Coverage, at least", "Drop found 4 times in 5"]
    print(tabulate(rows, header, tablefmt="github"))


if __name__ == "__main__":
    main()
