"""Reads a CSV, TSV or XLSX file as a header and rows of text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pytest_agenteval.errors import Invalid, Problems, Where
from pytest_agenteval.suite.limits import MAX_COLUMNS, MAX_FILE_BYTES, MAX_PROBLEMS_PER_FILE
from pytest_agenteval.suite.text import decode, lines_of

Row = tuple[int, list[str]]  # the line that it starts on, and its cells
Knows = Callable[[str], bool]  # whether this is the name of a column that the reader expects

_TOP_ROWS = 30  # the header is among them
_TOP_CHARACTERS = 1_000_000


@dataclass
class Table:
    header: list[str]
    where: Where
    rows: Iterator[Row]


class _Header(NamedTuple):
    known: int = 0
    width: int = 0
    position: int = 0
    even: bool = False  # it has several cells, and each row below has as many

    @property
    def merit(self) -> tuple[int, ...]:
        """Of the separator that gave it. With decimal commas, a comma finds an even table one row late."""
        return self.known, self.even, -self.position if self.even else 0, self.width


def read_table(
    path: Path,
    where: Where,
    problems: Problems,
    knows: Knows = lambda name: False,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Table:
    """Titles above the header, empty rows and empty columns at the end are left out."""
    if path.suffix.lower() == ".xlsx":
        rows = _sheet_rows(path, where, problems, knows, sheet)
    else:
        rows = _csv_rows(decode(path, where, encoding), path, knows)
    top = list(islice(rows, _TOP_ROWS))
    if not top:
        raise Invalid(f"{Where(path, 1)}: the file is empty; give it a header and a row for each record")
    known, _, position, _ = _find_header(top, knows)
    line, cells = top[position]
    if not known and (rival := _second_header(top[position:])):
        raise Invalid(
            f"{Where(path, line)}: both this row and line {rival} look like the header; "
            "delete the title, or the empty row"
        )
    header = _names(cells, Where(path, line))
    body = _checked(chain(top[position + 1 :], rows), cells, len(header), path, problems)
    return Table(header, Where(path, line), body)


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _find_header(top: list[Row], knows: Knows) -> _Header:
    """The first row, unless what stands above a later one is plainly no part of the table."""
    best = _Header()
    widths = [_filled(cells) for _, cells in top]
    above: list[int] = []  # the widths of the rows so far, but for comments
    for position, (_, cells) in enumerate(top):
        width, below = widths[position], widths[position + 1 :]
        known = sum(map(knows, cells[:MAX_COLUMNS]))
        comment = not known and cells[0].startswith("# ") and all(cell[:1] in " " for cell in cells[1:])
        only_titles = not best.known and max(above, default=1) == 1
        if known > best.known:
            plainly = not best.known and (2 * known > width > 1 or (only_titles and known == width))
            is_header = plainly or width > max(above, default=0)
        else:  # by its shape alone; the header that pandas writes for one column is no title
            starts_table = width > 1 and 0 < len(below) <= 2 * sum(count > 1 for count in below)
            names = not comment and not _has_figures(cells) and _indent(cells) >= _indent(top[0][1])
            is_header = only_titles and starts_table and names
        if position == 0 or is_header:
            even = width > 1 and all(len(row) == len(cells) for _, row in top[position + 1 :])
            best = _Header(known, width, position, even)
        if not comment:
            above.append(width)
    return best


def _has_figures(cells: list[str]) -> bool:
    return any(cell.strip()[:1].isdecimal() for cell in cells)


def _second_header(top: list[Row]) -> int | None:
    """The line of a row near the top that has an empty one above it, no figures, and figures below it."""
    for (above, _), (line, cells), (_, below) in zip(top[:3], top[1:], top[2:], strict=False):
        if line > above + 1 and not _has_figures(cells) and _has_figures(below):
            return line
    return None


def _indent(cells: list[str]) -> int:
    return next(column for column, cell in enumerate(cells) if cell.strip())


def _csv_rows(text: str, path: Path, knows: Knows) -> Iterator[Row]:
    def top(separator: str) -> list[Row]:
        rows = _split(text[:_TOP_CHARACTERS], path, separator, strict=False)
        return list(islice(rows, _TOP_ROWS))

    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    tops = {separator: top(separator) for separator in separators}
    headers = {separator: _find_header(rows, knows) for separator, rows in tops.items()}
    separator = max(separators, key=lambda each: headers[each].merit)
    spaced = _is_spaced([cells[1:] for _, cells in tops[separator][headers[separator].position :]])
    return _split(text, path, separator, spaced=spaced)


def _is_spaced(rows: list[list[str]]) -> bool:
    """Typed by hand as `a, b, c`, in the header and below it: the space is then no part of the value."""
    spaces = [[cell.startswith(" ") for cell in cells if cell] for cells in rows] or [[]]
    below = list(chain(*spaces[1:]))
    return any(spaces[0]) and all(spaces[0]) and 2 * sum(below) > len(below)


def _split(text: str, path: Path, separator: str, strict: bool = True, spaced: bool = False) -> Iterator[Row]:
    reader = csv.reader(lines_of(text), delimiter=separator, strict=strict, skipinitialspace=spaced)
    line = 1
    usual_limit = csv.field_size_limit(MAX_FILE_BYTES)  # one setting for the whole process
    try:
        for cells in reader:
            if "".join(cells).strip() not in ("", "```"):  # the end of a table pasted from Markdown
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise Invalid(
            f"{Where(path, line)}: a cell opens with a quote that does not close at the cell's end; "
            'put the whole cell in quotes and double those inside it, as in """Yes"", he said"'
        ) from None
    finally:
        csv.field_size_limit(usual_limit)


def _sheet_rows(
    path: Path, where: Where, problems: Problems, knows: Knows, name: str | None
) -> Iterator[Row]:
    from pytest_agenteval.suite.workbooks import Workbook  # openpyxl is slow to import

    book = Workbook(path, where)
    if name is None:
        tops = {each: list(islice(book.rows(each, Problems()), _TOP_ROWS)) for each in book.visible_sheets}
        headers = {each: _find_header(top, knows) for each, top in tops.items()}
        ranks = {each: (found.known > 0, found.width > 1, found.width > 0) for each, found in headers.items()}
        name, *others = (each for each in ranks if ranks[each] == max(ranks.values()))
        if others and tops[name]:
            raise Invalid(
                f"{Where(path)}: several sheets hold a table ({', '.join([name, *others])}); keep one or, "
                f"for a case file, choose as in {{file: {path.name}, sheet: {name}}}"
            )
    return book.rows(name, problems)


def _names(cells: list[str], where: Where) -> list[str]:
    names = [cell.replace("\u200b", "").strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise Invalid(f"{where}: {len(names):,} columns are over the limit of {MAX_COLUMNS:,}; remove some")
    names = [name or f"column {number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Invalid(
            *(f'{where}: the column "{name}" is repeated; rename or remove one' for name in repeated)
        )
    return names


def _checked(
    rows: Iterable[Row], header: list[str], width: int, path: Path, problems: Problems
) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) > width and _filled(cells[width:]):
            problems.append(
                f"{Where(path, line)}: this row has {len(cells)} cells, more than the header's {width}; "
                "put a cell that holds the separator in quotes, name the extra column, or delete a title"
            )
            if len(problems) >= MAX_PROBLEMS_PER_FILE:
                return
        elif cells != header or width == 1:  # tables that were joined repeat their header
            yield line, cells
