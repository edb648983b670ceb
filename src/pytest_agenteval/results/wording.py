"""Figures and values as people read them, the same in every report."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from pytest_agenteval.templates import as_text


def percent(rate: float | None) -> str:
    """Never 100% or 0% for a rate that is only near them."""
    if rate is None:
        return "–"
    if 0.999 < rate < 1:
        return ">99.9%"
    if 0 < rate < 0.001:
        return "<0.1%"
    return f"{rate * 100:.1f}".removesuffix(".0") + "%"


def points(change: float) -> str:
    return f"{change * 100:.3g} points"


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd == 0:
        return "$0"
    if usd < 0.000001:
        return "<$0.000001"
    whole, _, cents = f"{usd:,.{2 if usd >= 1 else 4 if usd >= 0.001 else 6}f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def p_text(p: float) -> str:
    if p < 0.0001:
        return "p < 0.0001"
    return f"p = {p:.4g}" if 0.045 < p < 0.055 else f"p = {p:.2g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "s")


def some(names: Collection[str], limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(brief(name, 60) for name in islice(names, limit)) + more


def brief(value: Any, limit: int = 300) -> str:
    """On one line, cut to `limit` characters."""
    whole = as_text(value)
    text = " ".join(whole[: 4 * limit].split())
    return text if len(text) <= limit and len(whole) <= 4 * limit else text[: limit - 1] + "…"
