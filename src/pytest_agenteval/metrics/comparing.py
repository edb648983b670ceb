"""Compares structures: lists by F1, and nested data by the share of its leaves."""

from collections.abc import Hashable
from functools import reduce
from typing import Any

from pytest_agenteval.metrics.reading import brief, kept, some
from pytest_agenteval.metrics.registry import Score
from pytest_agenteval.suite.matching import child, compile_regex, frozen, leaves, matches, parse_mode, pick
from pytest_agenteval.templates import as_text

MAX_LISTED = 50  # items in a Measurement's details

_MISSING = object()


def list_score(
    actual: list[Any], expected: list[Any], key: list[str] | None, fields: list[str] | None, coerce: bool
) -> Score[float]:
    """F1, where each item pairs off at most once."""
    missing, extra = _pair_off(actual, expected, [*(key or ()), *(fields or ())], coerce)
    return _f1(len(expected) - len(missing), missing, extra)


def calls_score(made: list[dict[str, Any]], expected: list[dict[str, Any]], coerce: bool) -> Score[float]:
    """F1, on the arguments that each expected call names. Those that name the most choose first."""
    by_names: dict[frozenset[str], list[dict[str, Any]]] = {}
    for call in sorted(expected, key=len, reverse=True):
        by_names.setdefault(frozenset(call), []).append(call)
    missing: list[Any] = []
    for names, calls in by_names.items():
        unpaired, made = _pair_off(made, calls, list(names), coerce)
        missing += unpaired
    return _f1(len(expected) - len(missing), missing, made)


def _pair_off(
    actual: list[Any], expected: list[Any], paths: list[str], coerce: bool
) -> tuple[list[Any], list[Any]]:
    """The missing and the extra items. Linear: only items that are equal once coerced are compared."""
    bare = not any(isinstance(item, dict | list) for item in expected)  # the keys alone are expected
    free: dict[Hashable, dict[Hashable, tuple[Any, list[int]]]] = {}
    for index in reversed(range(len(actual))):
        seen = _compared(actual[index], paths, bare)
        free.setdefault(frozen(seen, True), {}).setdefault(frozen(seen), (seen, []))[1].append(index)
    missing = []
    for item in expected:
        wanted = _compared(item, paths, bare)
        forms = free.get(frozen(wanted, True), {})
        form = frozen(wanted)
        if form not in forms:
            form = next((f for f, (seen, _) in forms.items() if matches(seen, wanted, coerce=coerce)), None)
        if form is None:
            missing.append(item)
            continue
        forms[form][1].pop()
        if not forms[form][1]:
            del forms[form]
    left = sorted(index for forms in free.values() for _, indexes in forms.values() for index in indexes)
    return missing, [actual[index] for index in left]


def _f1(hits: int, missing: list[Any], extra: list[Any]) -> Score[float]:
    def share(part: int, rest: int) -> float:
        return part / (part + rest) if part + rest else float(not missing and not extra)

    lists = {"missing": missing, "extra": extra}
    details: dict[str, Any] = {"precision": share(hits, len(extra)), "recall": share(hits, len(missing))}
    details |= {name: [kept(item) for item in items[:MAX_LISTED]] for name, items in lists.items()}
    reason = "; ".join(f"{name}: {some(items)}" for name, items in lists.items() if items)
    return Score(share(2 * hits, len(missing) + len(extra)), reason or None, details)


def _compared(item: Any, paths: list[str], bare: bool) -> Any:
    if not paths:
        return item
    if bare and not isinstance(item, dict | list):
        return [item]
    return [_field(item, path) for path in paths]


def _field(item: Any, path: str) -> Any:
    try:
        return pick(item, path)
    except LookupError:
        return _MISSING


def check_items(expected: Any, place: str, key: list[str] | None, fields: list[str] | None) -> list[Any]:
    """Raises ValueError. A field that both sides lacked would always match, so a typo would pass."""
    if not isinstance(expected, list):
        raise ValueError(f"`{place}` is {brief(expected)}; write a list")
    paths = [*(key or ()), *(fields or ())]
    if key and len(paths) == 1 and not any(isinstance(item, dict | list) for item in expected):
        return expected
    for item in expected:
        for path in paths:
            if _field(item, path) is _MISSING:
                raise ValueError(f'{brief(item)} in `{place}` has no "{path}"; add it, or correct the params')
    return expected


def leaves_score(actual: Any, expected: Any, modes: dict[str, str] | None, coerce: bool) -> Score[float]:
    wrong, total = [], 0
    for path, wanted in leaves(expected):
        total += 1
        try:
            found = reduce(child, path, actual)
        except LookupError:
            found = _MISSING
        if found is _MISSING or not matches(found, wanted, _mode_at(path, modes), coerce):
            wrong.append((".".join(path), wanted, found))
    if not wrong:
        return Score(1.0)
    said = [
        f"{path}: expected {brief(wanted)}, got {'nothing' if found is _MISSING else brief(found)}"
        for path, wanted, found in wrong[:3]
    ]
    listed = [
        {"path": path, "expected": kept(wanted)} | ({} if found is _MISSING else {"actual": kept(found)})
        for path, wanted, found in wrong[:MAX_LISTED]
    ]
    reason = "; ".join(said) + (f"; and {len(wrong) - 3:,} more" if len(wrong) > 3 else "")
    return Score((total - len(wrong)) / total, reason, {"leaves": total, "mismatches": listed})


def _mode_at(path: tuple[str, ...], modes: dict[str, str] | None) -> str:
    """By the leaf's path, that path for any index, or its name; then the same for what holds it."""
    if not modes:
        return "exact"
    for end in range(len(path), 0, -1):
        steps = path[:end]
        starred = ["*" if step.isdigit() else step for step in steps]
        for spelling in (steps, starred, [step for step in starred if step != "*"], steps[-1:]):
            if (name := ".".join(spelling)) in modes:
                return modes[name]
    return "exact"


def check_leaves(expected: Any, place: str, modes: dict[str, str] | None) -> Any:
    """Raises ValueError."""
    if not (expected and isinstance(expected, dict | list)):
        raise ValueError(f"`{place}` is {brief(expected)}, which has no fields to compare; write a mapping")
    if modes:
        for path, wanted in leaves(expected):
            check_pattern(wanted, _mode_at(path, modes))
    return expected


def check_pattern(expected: Any, mode: str) -> None:
    if parse_mode(mode).name == "regex":
        for _, pattern in leaves(expected):
            if pattern is not None and not isinstance(pattern, dict | list):
                compile_regex(as_text(pattern))


def is_slow(mode: str = "exact", modes: dict[str, str] | None = None, **_: Any) -> bool:
    return any(parse_mode(each).name in ("fuzzy", "regex") for each in (mode, *(modes or {}).values()))


def has_args(args: Any, wanted: dict[str, Any], coerce: bool) -> bool:
    """Whether a call had these arguments, whatever others it had."""
    return isinstance(args, dict) and all(
        name in args
        and (
            has_args(args[name], value, coerce)
            if value and isinstance(value, dict)
            else matches(args[name], value, coerce=coerce)
        )
        for name, value in wanted.items()
    )
