"""Reads the sheets of an Excel workbook as rows of text."""

import datetime
import functools
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.suite.limits import MAX_FILE_BYTES, MAX_PROBLEMS_PER_FILE, MB
from pytest_agenteval.suite.text import check_file

_PADDED = re.compile(r"0{2,}|0\.0+")  # the formats that show 501 as 00501, and 1.1 as 1.10
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]+([0-9]{1,7})"')
_LAST_ROW = 1_048_576


class Workbook:
    def __init__(self, path: Path, where: Where) -> None:
        check_file(path, where)
        self.path = path
        self.where = where
        self.formulas: Any = self._open(results=False)
        sheets = self.formulas.worksheets
        self.visible_sheets = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]

    @functools.cached_property
    def results(self) -> Any:
        """The same workbook, with each formula's stored result in its place."""
        return self._open(results=True)

    def rows(self, name: str, problems: Problems) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, by their number."""
        if name not in self.formulas.sheetnames:
            hint = did_you_mean(name, self.formulas.sheetnames)
            raise Invalid(f'{self.where}: {self.path.name} has no sheet "{name}"{hint}')
        results = None  # read only from the first formula on, since that doubles the time
        merged = self._merged(name)
        carried: dict[int, tuple[int, str]] = {}  # by column: a merged cell's last row, and its text
        for number, cells in self._cells(self.formulas, name):
            formulas = [cell.data_type == "f" for cell in cells]
            if any(formulas):
                results = results or self._cells(self.results, name)
                cells = next(row for at, row in results if at == number)
            for cell, formula in zip(cells, formulas, strict=False):
                if cause := _unreadable(cell, formula):
                    problems.append(f"{Where(self.path, number)}: cell {cell.coordinate} {cause}")
            if len(problems) >= MAX_PROBLEMS_PER_FILE:
                return
            texts = [_text(cell) for cell in cells]
            if "".join(texts).strip():
                carried = {column: each for column, each in carried.items() if each[0] >= number}
                for column, (_, text) in carried.items():
                    texts += [""] * (column + 1 - len(texts))
                    texts[column] = text
                starting = (each for each in merged.get(number, ()) if each[0] < len(texts))
                carried |= {column: (last, texts[column]) for column, last in starting}
                yield number, texts

    def _merged(self, name: str) -> dict[int, list[tuple[int, int]]]:
        """The column and last row of each merged cell, by its first row. It holds for all of those rows."""
        try:
            with self.formulas[name]._get_source() as sheet:  # read-only mode has no public way to them
                ranges = _MERGED.findall(sheet.read())
        except Exception as error:
            raise self._damaged(error) from None
        merged = defaultdict(list)
        for column, first, last in ranges:
            merged[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
        return merged

    def _cells(self, book: Any, name: str) -> Iterator[tuple[int, Any]]:
        try:
            sheet = book[name]
            sheet.reset_dimensions()  # other programs record them wrongly
            yield from enumerate(sheet.iter_rows(max_row=_LAST_ROW), 1)
        except Exception as error:
            raise self._damaged(error) from None

    def _open(self, results: bool) -> Any:
        try:
            content = io.BytesIO(self.path.read_bytes())  # an open file could not be saved over on Windows
            unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
            if unpacked <= MAX_FILE_BYTES:
                with warnings.catch_warnings(action="ignore"):  # about styles and extensions
                    return openpyxl.load_workbook(content, read_only=True, data_only=results)
        except Exception as error:  # openpyxl passes on whatever its parsers raise
            raise self._damaged(error) from None
        raise Invalid(
            f"{Where(self.path)}: unpacked, the workbook holds {unpacked // MB:,} MB, over the limit of "
            f"{MAX_FILE_BYTES // MB} MB; split it"
        )

    def _damaged(self, error: Exception) -> Invalid:
        return Invalid(
            f"{Where(self.path)}: cannot be read as an Excel workbook ({error}); "
            "save it again as .xlsx, with no password"
        )


def _unreadable(cell: Any, formula: bool) -> str | None:
    if cell.data_type == "e":
        return f"holds the error {cell.value}; mend its formula, or type an apostrophe before it to mean text"
    if formula and cell.value is None and cell.data_type == "n":
        return "holds a formula that was never calculated; open the workbook in a spreadsheet and save it"
    return None


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str():
            return value.replace("_x000D_", "\r")  # Excel's escape, which openpyxl leaves in
        case bool():
            return "true" if value else "false"
        case int() | float():
            return _number_text(value, cell.number_format or "")
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
    return str(value)


def _number_text(value: float, shown_as: str) -> str:
    if _PADDED.fullmatch(shown_as):
        padded = f"{value:0{len(shown_as)}.{len(shown_as.partition('.')[2])}f}"
        if float(padded) == value:
            return padded
    # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3 there.
    return str(value) if isinstance(value, int) else f"{value:.15g}"
