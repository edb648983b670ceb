"""Gathers a suite's cases from its files, folders and inline entries."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean, short_path
from pytest_agenteval.suite.cases import make_case
from pytest_agenteval.suite.cells import read_cell
from pytest_agenteval.suite.columns import Layout, field_named, is_known
from pytest_agenteval.suite.files import ENDINGS, TABLES, items_of, read_items
from pytest_agenteval.suite.limits import MAX_CASES, MAX_PROBLEMS, MAX_PROBLEMS_PER_FILE
from pytest_agenteval.suite.matching import pick
from pytest_agenteval.suite.places import Place
from pytest_agenteval.suite.schema import CaseFile, CaseKeys, CaseSpec
from pytest_agenteval.suite.spec import keys_of, read_spec
from pytest_agenteval.suite.tables import read_table
from pytest_agenteval.suite.text import beside

Item = tuple[Any, Place]

# Cases saved so would be passed over without a word, were these taken for attachments.
_OTHER_SPREADSHEETS = (".xls", ".xlsm", ".ods", ".numbers")


@dataclass
class _Batch:
    """What one file gave."""

    cases: list[CaseSpec] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)

    def add(self, fields: Any, place: Place, default_id: str) -> None:
        try:
            self.cases.append(make_case(fields, place, default_id, self.problems))
        except Invalid as invalid:
            self.problems.extend(invalid.problems)

    @property
    def full(self) -> bool:
        return len(self.problems) >= MAX_PROBLEMS_PER_FILE


def read_cases(entries: Any, place: Place, problems: Problems) -> list[CaseSpec]:
    """The cases that a suite's `cases` key names, in its order."""
    found = _Batch()
    inline = 0
    for entry, at in _flat(entries, place):
        room = MAX_CASES - len(found.cases)
        if len(found.problems) >= MAX_PROBLEMS:
            break
        if _names_file(entry):
            wrong = Problems()
            source = read_spec(CaseFile, {"file": entry} if isinstance(entry, str) else entry, at, wrong)
            batch = _Batch(problems=wrong) if wrong else _from_source(source, room)
            found.cases += batch.cases
            found.problems += batch.problems
        elif not room:
            found.problems.append(f"{at}: the suite passes the limit of {MAX_CASES:,} cases; split it")
            break
        else:
            inline += 1
            found.add(entry, at, f"{place.file.stem}-{inline}")
    problems.extend(found.problems)
    if not found.cases and not problems:
        problems.append(f"{place}: the suite has no cases; list some, or name a file that holds them")
    problems.extend(islice(_repeated_ids(found.cases), MAX_PROBLEMS_PER_FILE))
    return found.cases


def _flat(entries: Any, place: Place) -> Iterator[Item]:
    for entry, at in items_of(entries, place):
        yield from _flat(entry, at) if isinstance(entry, list) else [(entry, at)]


def _names_file(entry: Any) -> bool:
    if isinstance(entry, dict):  # `file` beside `id` or `input` is a case's mistyped `files`
        return bool(entry.keys() & {"file", "columns"}) and not entry.keys() & {"id", "input"}
    return isinstance(entry, str)


def _repeated_ids(cases: list[CaseSpec]) -> Iterator[str]:
    first: dict[str, CaseSpec] = {}
    for case in cases:
        if first.setdefault(case.id, case) is not case:
            yield (
                f'{case.where}: the case id "{case.id}" is repeated (first at {first[case.id].where}); '
                "give each case its own id"
            )


def _from_source(source: CaseFile, room: int) -> _Batch:
    path = beside(source.at(), source.file)
    if not os.path.isdir(path):
        return _from_file(path, source, room, in_folder=False)
    batches = {}
    for file in _case_files(path, source.at().file):
        batches[file] = _from_file(file, source, room, in_folder=True)
        room -= len(batches[file].cases)
    used = {os.path.abspath(file) for batch in batches.values() for file in _used_files(batch.cases)}
    whole = _Batch()
    for file, batch in batches.items():
        if os.path.abspath(file) not in used:
            whole.cases += batch.cases
            whole.problems += batch.problems
    if not batches:
        whole.problems.append(
            f"{source.at('file')}: the folder {short_path(path)} has no cases; "
            "put a CSV, TSV, XLSX, YAML, JSON or JSONL file in it"
        )
    whole.cases = whole.cases[: source.limit]
    return whole


def _case_files(folder: Path, suite: Path) -> list[Path]:
    """In an order that is the same on every system."""
    ours = {os.path.abspath(suite), os.path.abspath(suite.parent / "results")}

    def wanted(parent: str, name: str) -> bool:
        hidden = name.startswith((".", "~$", "__")) or name.lower().startswith("readme")
        return not hidden and os.path.abspath(os.path.join(parent, name)) not in ours

    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if wanted(parent, name)]
        readable = (name for name in names if name.lower().endswith(ENDINGS + _OTHER_SPREADSHEETS))
        files += [Path(parent, name) for name in readable if wanted(parent, name)]
    return sorted(files, key=lambda file: file.parts)


def _used_files(cases: list[CaseSpec]) -> Iterator[Path]:
    """Attachments and mocks' data, which may lie among the case files and look like them."""
    for case in cases:
        yield from case.files
        for integration in case.integrations:
            yield from integration.config.files.values()


def _from_file(path: Path, source: CaseFile, room: int, in_folder: bool) -> _Batch:
    batch = _Batch()
    with batch.problems.gather():
        if source.sheet is not None and path.suffix.lower() != ".xlsx":
            raise Invalid(f'{source.at("sheet")}: {path.name} is not a workbook; remove "sheet"')
        if path.suffix.lower() in TABLES:
            items = _rows(path, source, room, in_folder, batch.problems)
        else:
            items = _records(path, source, room, batch.problems)
        stem = path.stem
        for number, (fields, place) in enumerate(items, 1):
            batch.add(fields, place, f"{stem}-{number}")
            if batch.full:
                break
    if batch.full:
        batch.problems.append(f"{Where(path)}: the rest of this file was not checked; mend the above first")
    if not batch.cases and not batch.problems:
        batch.problems.append(f"{Where(path, 1)}: this file has no cases; add some, or remove it")
    return batch


def _within_limits(items: Iterable[Any], source: CaseFile, room: int) -> list[Any]:
    """Counted before any becomes a case, so that too many are refused quickly."""
    taken = list(islice(items, min(source.limit or room + 1, room + 1)))
    if len(taken) > room:
        raise Invalid(
            f"{source.at('file')}: the suite passes the limit of {MAX_CASES:,} cases; split it, or read "
            f"a part, as in {{file: {source.file}, limit: 1000}}"
        )
    return taken


def _rows(path: Path, source: CaseFile, room: int, in_folder: bool, problems: Problems) -> Iterator[Item]:
    table = read_table(
        path, source.at("file"), problems, lambda name: is_known(name, source), source.encoding, source.sheet
    )
    layout = Layout(table.header, source, table.where)
    if in_folder and not source.columns and not any(map(field_named, table.header)):
        raise Invalid(
            f"{table.where}: no column is a field of a case, such as id or input.text; rename the columns, "
            'map them with "columns", or move the file out of the folder'
        )
    width = len(table.header)
    for line, cells in _within_limits(table.rows, source, room):
        values = [(column, read_cell(cell)) for column, cell in enumerate(cells[:width]) if cell]
        place = Place(path, line)
        yield layout.nest(values, place), place


def _records(path: Path, source: CaseFile, room: int, problems: Problems) -> Iterator[Item]:
    items = _within_limits(read_items(path, source.at("file"), problems, source.encoding), source, room)
    if len(items) == 1 and isinstance(items[0][0], dict) and items[0][0].keys() == {"cases"}:
        items = _within_limits(items_of(items[0][0]["cases"], items[0][1].at("cases")), source, room)
    if not items or not all(isinstance(record, dict) for record, _ in items):
        return iter(items)
    if source.columns:
        return _mapped(items, path, source)
    first, place = items[0]
    if first and not any(field_named(str(key)) for key in first):  # once, and not for each of its records
        key = next(iter(first))
        raise Invalid(
            f'{place}: unknown key "{key}"{did_you_mean(str(key), keys_of(CaseKeys))} (for a file made for '
            f'something else, give its "columns", as in {{file: {path.name}, columns: {{{key}: input}}}})'
        )
    return iter(items)


def _mapped(items: list[Item], path: Path, source: CaseFile) -> Iterator[Item]:
    for name in source.columns:
        for record in (record for record, _ in items if "." in name and name not in record):
            with suppress(LookupError):
                record[name] = pick(record, name)
    keys = dict.fromkeys(key for record, _ in items for key in record)
    columns = {key: column for column, key in enumerate(keys)}
    layout = Layout([str(key) for key in keys], source, Where(path))
    id_key = next((key for key in keys if layout.targets[columns[key]] == ("id",)), None)
    for record, place in items:
        fields = layout.nest([(columns[key], value) for key, value in record.items()], place)
        yield fields, Place(path, place.line, {"id": place.at(id_key)} if place.inside else None)
