"""Decides whether a value is the expected one, and finds values by path."""

import functools
import math
import re
import unicodedata
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from pytest_agenteval.errors import did_you_mean
from pytest_agenteval.suite.cells import Cell, DictCell, ListCell
from pytest_agenteval.suite.limits import MAX_REGEX_SECONDS
from pytest_agenteval.templates import as_text

MODES = ("exact", "ci", "numeric", "fuzzy", "regex")
MAX_REPEATS = 1_000_000
MAX_FUZZY_CHARACTERS = 100_000  # the comparison is quadratic: about a second at this length

# As JSON writes numbers, so that an id such as 00501 is none.
_SPELLED = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
# As people write them.
_WRITTEN = re.compile(r"[+-]?(([0-9]{1,3}(,[0-9]{3})+|[0-9]+)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# In running text, where the minus may stand before a currency sign and a range's dash is none.
_IN_TEXT = re.compile(
    r"((?<!\w)[-−][$€£¥]?)?((?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
)


class TooSlow(Exception):
    """A comparison was given up, so its result is unknown."""


class Mode(NamedTuple):
    name: str
    amount: Decimal = Decimal(0)  # numeric's tolerance, or fuzzy's least similarity
    relative: bool = False


@functools.lru_cache
def parse_mode(text: str) -> Mode:
    """Raises ValueError, with what to write instead."""
    name, colon, setting = (part.strip() for part in text.partition(":"))
    if name not in MODES:
        raise ValueError(f'unknown mode "{name}"{did_you_mean(name, MODES)}')
    if not colon:
        return Mode(name, Decimal("0.85" if name == "fuzzy" else 0))
    if name == "numeric":
        amount = number_in(setting.removesuffix("%"))
        if amount is None or amount < 0:
            raise ValueError(f'"{text}" has no tolerance; write numeric:0.5 or numeric:5%')
        return Mode(name, amount / 100, True) if setting.endswith("%") else Mode(name, amount)
    if name != "fuzzy":
        raise ValueError(f'the mode "{name}" takes no setting; write {name}')
    amount = number_in(setting)
    if amount is None or not 0 < amount <= 1:
        raise ValueError(f'"{text}" needs a similarity above 0 and at most 1; write fuzzy:0.85')
    return Mode(name, amount)


def matches(actual: Any, expected: Any, mode: str = "exact", coerce: bool = False) -> bool:
    """Lists and mappings must have the same shape, and the mode applies to what they hold."""
    if isinstance(expected, ListCell | DictCell) and isinstance(actual, str):
        expected = expected.text
    if isinstance(expected, dict):
        items = {str(key): item for key, item in actual.items()} if isinstance(actual, dict) else None
        return (
            items is not None
            and len(items) == len(expected)
            and all(str(k) in items and matches(items[str(k)], v, mode, coerce) for k, v in expected.items())
        )
    if isinstance(expected, list | tuple):
        return (
            isinstance(actual, list | tuple)
            and len(actual) == len(expected)
            and all(matches(a, e, mode, coerce) for a, e in zip(actual, expected, strict=True))
        )
    if actual is None or expected is None:
        return actual is expected
    return _leaf_matches(actual, expected, parse_mode(mode), coerce)


def _leaf_matches(actual: Any, expected: Any, mode: Mode, coerce: bool) -> bool:
    if mode.name == "regex":
        return search(as_text(expected), as_text(actual), whole=True)
    if mode.name == "numeric" and (wanted := number_in(expected)) is not None:
        got = number_in(actual)
        return got is not None and abs(got - wanted) <= mode.amount * (abs(wanted) if mode.relative else 1)
    if isinstance(actual, str) and isinstance(expected, str):
        if actual == expected or (mode.name in ("ci", "fuzzy") and fold(actual) == fold(expected)):
            return True
        # One digit more makes another number, however alike the two look.
        if mode.name == "fuzzy" and number_in(expected) is None:
            alike = _alike(fold(actual), fold(expected), float(mode.amount))
            return alike and list(numbers_within(actual)) == list(numbers_within(expected))
        if not coerce:
            return False
    if coerce:
        actual = spelled(actual)
    if coerce or isinstance(expected, Cell):
        expected = spelled(expected)
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)


def spelled(value: Any) -> Any:
    """The number or boolean that a text spells. Anything else stays as it is."""
    if not isinstance(value, str) or len(value) > 1000:
        return value
    text = value.strip().lower()
    if text in ("true", "false"):
        return text == "true"
    if not (found := _SPELLED.fullmatch(text)):
        return value
    return float(text) if found[2] or found[3] else int(text)


def number_in(value: Any) -> Decimal | None:
    """A number, or a text that is one, in decimal: there 1.1 is within 0.1 of 1."""
    if isinstance(value, float):
        value = f"{value:.15g}"  # 0.1 + 0.2 is 0.3
    if isinstance(value, int) and not isinstance(value, bool):
        return Decimal(value)
    if isinstance(value, str) and len(value) <= 1000 and _WRITTEN.fullmatch(value := value.strip()):
        return Decimal(value.replace(",", ""))
    return None


def numbers_within(text: str) -> Iterator[Decimal | None]:
    return (number_in("-" * bool(found[1]) + found[2]) for found in _IN_TEXT.finditer(text))


def fold(text: str) -> str:
    """Without case, with accents composed, and with each run of spaces as one."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def _alike(actual: str, expected: str, least: float) -> bool:
    shorter, total = min(len(actual), len(expected)), len(actual) + len(expected)
    if 2 * shorter / total < least:
        return False
    if shorter > MAX_FUZZY_CHARACTERS:
        raise TooSlow(f"fuzzy compares texts of up to {MAX_FUZZY_CHARACTERS:,} characters; use ci or exact")
    from rapidfuzz.distance import Indel

    return Indel.similarity(actual, expected) / total >= least


@functools.lru_cache(maxsize=1024)
def compile_regex(pattern: str) -> Any:
    """Raises ValueError for a bad pattern."""
    import regex

    # It writes out each least count in full, at 300 bytes apiece, and counts after groups may be nested.
    counts = [
        (bool(group), int(count) or 1) for group, count in re.findall(r"(\)?)\{(\d{1,20})[,}]", pattern)
    ]
    nested = math.prod(count for after_group, count in counts if after_group)
    if nested * max((count for after_group, count in counts if not after_group), default=1) > MAX_REPEATS:
        raise ValueError(
            f'the regular expression "{pattern[:100]}" repeats over {MAX_REPEATS:,} times; use +'
        )
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f'"{pattern[:100]}" is not a regular expression: {error}') from None


def search(pattern: str, text: str, whole: bool = False) -> bool:
    """Try a user's regular expression. Unlike `re`, this lets other threads run, and gives up in time."""
    compiled = compile_regex(pattern)
    try:
        attempt = compiled.fullmatch if whole else compiled.search
        return attempt(text, timeout=MAX_REGEX_SECONDS, concurrent=True) is not None
    except TimeoutError:
        raise TooSlow(
            f'the regular expression "{pattern[:100]}" took over {MAX_REGEX_SECONDS:g} s; '
            "avoid repeats that can match the same text in many ways"
        ) from None


def steps_of(path: str) -> list[str]:
    """`items.0.sku`, also written `items[0].sku`."""
    return [step for step in path.replace("[", ".").replace("]", "").split(".") if step]


def pick(value: Any, path: str | None) -> Any:
    """The value at a dotted path; with no path, the whole. Raises LookupError, which says what is there."""
    if not path:
        return value
    if isinstance(value, dict) and path in value:  # a key may itself hold a dot
        return value[path]
    for step in steps_of(path):
        value = child(value, step)
    return value


def child(value: Any, step: str) -> Any:
    """One field or item. Raises LookupError."""
    index = int(step) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", step) else None
    if isinstance(value, dict):
        if step in value:
            return value[step]
        if index is not None and index in value:
            return value[index]
        raise LookupError(f'no field "{step}"')
    if isinstance(value, list | tuple) and index is not None:
        if -len(value) <= index < len(value):
            return value[index]
        raise LookupError(f"no item {step} in a list of {len(value)}")
    raise LookupError(f'no field "{step}" in {"a list" if isinstance(value, list) else "a single value"}')


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each single value, empty list or empty mapping inside, with the steps that lead to it."""
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, str(key)))
    else:
        yield path, value


def frozen(value: Any, coerce: bool = False) -> Hashable:
    """Equal for values that are equal as JSON, where true is not 1."""
    if isinstance(value, dict):
        return frozenset((str(key), frozen(item, coerce)) for key, item in value.items())
    if isinstance(value, list):
        return ("list", *(frozen(item, coerce) for item in value))
    value = spelled(value) if coerce else value
    return (isinstance(value, bool), value)
