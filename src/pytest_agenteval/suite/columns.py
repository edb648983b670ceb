"""Turns a table's row, or a record made for something else, into a case's nested fields."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.suite.limits import MAX_NESTING
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.schema import CaseFile, CaseKeys
from pytest_agenteval.suite.spec import keys_of

Target = tuple[str, ...]  # `input.days` is ("input", "days")

_READ_BY_METRICS = ("output", "mock_calls", "state", "failure_code")
_NOT_NESTED = ("id", "description")


def field_named(header: str) -> Target | None:
    """The case's field that a header names, in whatever letter case a spreadsheet gave it."""
    if header.isupper() or header.istitle():
        header = header.lower()
    root, *rest = (part.strip() for part in header.split("."))
    if root.lower() not in keys_of(CaseKeys):
        return None
    if root.lower() == "expected" and rest and rest[0].lower() in _READ_BY_METRICS:
        rest[0] = rest[0].lower()
    return (root.lower(), *rest)


def is_known(header: str, source: CaseFile) -> bool:
    return field_named(header) is not None or _loose(header) in map(_loose, source.columns)


def _loose(name: str) -> str:
    return name.strip().casefold()


class Layout:
    """Where each column of one file goes in a case."""

    def __init__(self, header: Sequence[str], source: CaseFile, where: Where) -> None:
        problems = Problems()
        mapped = _mapped(header, source, where, problems)
        self.targets = [mapped.get(name) or _own_target(name, mapped.values()) for name in header]
        roots = {target[0] for target in self.targets}
        seen: dict[Target, str] = {}
        for name, target in zip(header, self.targets, strict=True):
            if seen.setdefault(target, name) != name:
                problems.append(
                    f'{where}: the columns "{seen[target]}" and "{name}" fill the same field; remove one'
                )
            if len(target) > MAX_NESTING:
                problems.append(
                    f"{where}: a column nests deeper than the limit of {MAX_NESTING} levels; flatten it"
                )
            if "" in target[1:] or (target[1:] and target[0] in _NOT_NESTED):
                problems.append(
                    f'{where}: the column "{name[:80]}" names no field; write it as in input.days'
                )
            if name not in mapped and target == ("extra", name) and (meant := _meant(name, roots, source)):
                problems.append(
                    f'{where}: unknown column "{name}"; did you mean "{meant}"? '
                    f'If not, name it "extra.{name}"'
                )
        problems.raise_any()
        self.steps = [(target[:-1], target[-1]) for target in self.targets]
        self.lists = _lists(self.targets)
        self.may_overlap = _overlap(self.targets) is not None

    def nest(self, values: list[tuple[int, Any]], place: Place) -> dict[str, Any]:
        """A case's fields, from the columns that have a value."""
        if self.may_overlap and (both := _overlap([self.targets[column] for column, _ in values])):
            raise Invalid(f'{place}: both "{both[0]}" and its part "{both[1]}" have a value; keep one')
        fields: dict[str, Any] = {}
        for column, value in values:
            parents, key = self.steps[column]
            holder = fields
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[key] = value
        for *parents_, key in self.lists:
            holder = fields
            for parent in parents_:
                holder = holder[parent] if type(holder.get(parent)) is dict else {}
            if type(items := holder.get(key)) is dict and all(map(str.isdecimal, items)):
                holder[key] = [items[index] for index in sorted(items, key=int)]
        return fields


def _overlap(targets: list[Target]) -> tuple[str, str] | None:
    """A field and a part of it, where both are among these."""
    for whole, part in pairwise(sorted(targets)):
        if part[: len(whole)] == whole:
            return ".".join(whole), ".".join(part)
    return None


def _mapped(header: Sequence[str], source: CaseFile, where: Where, problems: Problems) -> dict[str, Target]:
    """What `columns` says, by the file's own spelling of each name."""
    spellings = {_loose(name): name for name in header}
    mapped = {}
    for name, field in source.columns.items():
        at = source.at("columns", name)
        found = name if name in header else spellings.get(_loose(name))
        target = field_named(field)
        if target is None:
            hint = did_you_mean(field.partition(".")[0], keys_of(CaseKeys))
            if field_named(name) and _loose(field) in spellings:
                hint = f'; the column comes first, as in "{field}: {name}"'
            problems.append(f'{at}: "{field}" is not a field of a case{hint}')
        elif found is None:
            problems.append(f'{at}: {where} has no column or key "{name}"{did_you_mean(name, header)}')
        else:
            mapped[found] = target
    return mapped


def _own_target(name: str, mapped: Iterable[Target]) -> Target:
    """A column that `columns` leaves out fills the field of its name, unless a mapped column does."""
    target = field_named(name)
    if (
        not target
        or target == ("extra",)
        or any(other[: len(target)] == target[: len(other)] for other in mapped)
    ):
        return ("extra", name)
    return target


def _meant(name: str, roots: set[str], source: CaseFile) -> str | None:
    """The header that was probably meant, where this one would slip into `extra` by a typing error."""
    root, dot, rest = name.partition(".")
    if field_named(name) or (source.columns and not dot):
        return None
    cutoff = 0.75 if rest else 0.85
    if near := difflib.get_close_matches(root.lower(), keys_of(CaseKeys), n=1, cutoff=cutoff):
        return near[0] + dot + rest
    if parts := re.fullmatch(r"(input|expected)[ _:/,-]+(.+)", name, re.IGNORECASE):
        root, rest = parts[1].lower(), parts[2].lower().replace(" ", "_")
        if root not in roots or (root == "expected" and rest in _READ_BY_METRICS):
            return f"{root}.{rest}"
    return None


def _lists(targets: list[Target]) -> list[Target]:
    """The fields whose parts are all numbers, 0 among them, innermost first. `orders.1001` is a key."""
    parts = defaultdict(set)
    for target in targets:
        for size in range(1, len(target)):
            parts[target[:size]].add(target[size])
    lists = [field for field, keys in parts.items() if "0" in keys and all(map(str.isdecimal, keys))]
    return sorted(lists, key=len, reverse=True)
