"""Puts values into words that are safe to show: users' and models' text stays mere text."""

import re

from pytest_agenteval.results.figures import Summary
from pytest_agenteval.results.wording import brief, money, number, percent

# Controls, line separators, marks that reverse the text's direction, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# An underscore inside a word, and a dollar sign before a figure, mean nothing to Markdown.
_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)|&(?=#?\w+;)|^[#>+=-]|#$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")


def printable(text: str) -> str:
    """Line breaks and tabs stay, and any other control character is spelt out."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def inline(text: str) -> str:
    """One line of Markdown that shows `text`, in a heading, a list or a table's cell."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped).replace("<", "&lt;")


def quoted(text: str) -> str:
    """A Markdown quotation that keeps the text's lines."""
    return "  \n".join(f"> {inline(line)}" for line in printable(text).split("\n"))


def spending(summary: Summary) -> str:
    budget = "" if summary.budget_usd is None else f" of a {money(summary.budget_usd)} budget"
    if summary.spent_usd is None:
        return f"Spent an unknown amount{budget}"
    if summary.unpriced_calls or summary.lost_calls:
        return f"Spent at least {money(summary.spent_usd)}{budget}"
    if not summary.spent_usd and any(each.made and each.cost_usd is None for each in summary.candidates):
        return f"No spending{budget} was seen"
    return f"Spent {money(summary.spent_usd)}{budget}"


def aggregate_text(name: str, value: float | dict[str, int] | None, kind: str) -> str:
    if isinstance(value, dict):
        shown = [f"{brief(label, 24)} ×{n:,}" for label, n in list(value.items())[:3]]
        return ", ".join(shown + ["…"] * (len(value) > 3))
    if kind == "rate":
        return percent(value)
    if name.endswith("_usd"):
        return money(value)
    return "–" if value is None else number(value)
