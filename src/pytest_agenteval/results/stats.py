"""Rates and their intervals. Cases come as counts of (passes, runs), so that many alike cost as one."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

Z = 1.959963984540054  # 95% of a normal distribution lies within this many deviations
LARGEST_K = 100

Cases = Counter[tuple[int, int]]


def mean_rate(cases: Cases) -> float:
    """The mean of the cases' pass fractions."""
    return float(sum(Fraction(passes * n, runs) for (passes, runs), n in cases.items()) / cases.total())


def wilson(rate: float, n: int) -> tuple[float, float]:
    centre = rate + Z * Z / (2 * n)
    spread = Z * math.sqrt(rate * (1 - rate) / n + Z * Z / (4 * n * n))
    scale = 1 + Z * Z / n
    return 0.0 if rate == 0 else (centre - spread) / scale, 1.0 if rate == 1 else (centre + spread) / scale


def interval(cases: Cases) -> tuple[float, float]:
    """Repeats of a case are not independent evidence, so n is the number of cases."""
    return wilson(mean_rate(cases), cases.total())


def pass_k(cases: Cases) -> tuple[dict[str, float], dict[str, float]]:
    """The chances that all, and that any, of k repeats pass, for each k that every case has."""
    every, some = {}, {}
    for k in range(1, min(*(runs for _, runs in cases), LARGEST_K) + 1):
        all_pass: Cases = Counter()
        any_pass: Cases = Counter()
        for (passes, runs), n in cases.items():
            ways = math.comb(runs, k)
            all_pass[math.comb(passes, k), ways] += n
            any_pass[ways - math.comb(runs - passes, k), ways] += n
        every[str(k)], some[str(k)] = mean_rate(all_pass), mean_rate(any_pass)
    return every, some


def percentile(values: Sequence[float], share: float) -> float:
    """By linear interpolation between the two nearest values."""
    ordered = sorted(values)
    place = share * (len(ordered) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted
