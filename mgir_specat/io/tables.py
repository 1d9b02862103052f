"""A grid of numbers from a CSV or text file, as spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..errors import InputError
from .formats import check_exists

MAX_BYTES = 64 * 2**20
NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(%|nm|px)?", re.IGNORECASE)
MISSING = re.compile(r"nan|n/?a|-?inf|#(n/a|nv|[A-Z/0]+[!?])", re.IGNORECASE)
# What stands where a number should: one, a mistyped one, or the mark for a missing one.
MEANT_AS_NUMBER = re.compile(rf"{NUMBER.pattern}|[^\w\s]*\d\S*|{MISSING.pattern}", re.IGNORECASE)

# The minus sign, and the no-break spaces that group thousands.
TYPOGRAPHY = str.maketrans("\u2212", "-", "\u00a0\u202f")

Rows = dict[int, list[str]]


def _split(text: str, delimiter: str) -> Rows:
    """The rows that are neither empty nor comments, by line number."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    for cells in reader:
        row = [cell.strip().translate(TYPOGRAPHY) for cell in cells]
        if any(row) and (not row[0].startswith("#") or MISSING.fullmatch(row[0])):
            rows[reader.line_num] = row
    return rows


def _count_numbers(row: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row)


def _best_split(text: str) -> Rows:
    """By the delimiter that makes numbers of the most of the text; of equals, the one that finds more."""

    def merit(rows: Rows) -> tuple[int, int]:
        numbers = [cell for row in rows.values() for cell in row if NUMBER.fullmatch(cell)]
        return sum(character.isdigit() for character in "".join(numbers)), len(numbers)

    splits = [_split(text, delimiter) for delimiter in "\t;,|"]
    # A title's words split at spaces too, so they count only where no other delimiter fits the last row.
    spaced = _split(re.sub(r"[ \t]+", " ", text), " ")
    best = max(splits, key=merit)
    last = max((line for line, row in spaced.items() if _count_numbers(row) > len(row) / 2), default=None)
    is_spaced = last is not None and not _count_numbers(best.get(last, []))
    return spaced if is_spaced else best


def _body(rows: Rows) -> tuple[Rows, list[int]]:
    """The rows and columns that hold the data, without titles, headings, labels, footers or an index."""
    width = max(map(len, rows.values()))
    rows = {line: row + [""] * (width - len(row)) for line, row in rows.items()}
    numeric = [line for line, row in rows.items() if _count_numbers(row)]
    first = _numeric_columns([rows[line] for line in numeric])[0]
    begun = [line for line, row in rows.items() if MEANT_AS_NUMBER.fullmatch(row[first])]
    body = {line: row for line, row in rows.items() if begun[0] <= line <= max(begun[-1], numeric[-1])}
    columns = _numeric_columns(list(body.values()))
    above = max((line for line in rows if line < begun[0]), default=None)
    if above is None:
        return body, columns
    # The row above is a heading, unless it is data whose first number is spoilt or missing.
    corner, corner_row = rows[above][first], [rows[above][column] for column in columns[1:]]
    counting = [[str(start + row) for row in range(len(body))] for start in (0, 1)]
    if not corner and corner_row and all(corner_row) and [row[first] for row in body.values()] in counting:
        return body, columns[1:]
    is_spoilt = corner[-1:].isdigit() and 0 < _count_numbers(corner_row) == len(corner_row)
    is_missing = not corner and _count_numbers(corner_row)
    # Whole numbers over a table of fractions number its columns.
    if is_spoilt or (is_missing and _all_whole([corner_row]) <= _all_whole(body.values())):
        return {above: rows[above], **body}, columns
    return body, columns


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    return [
        column
        for column, cells in enumerate(zip(*rows, strict=True))
        if any(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell) for cell in cells)
    ]


def _all_whole(rows: Iterable[list[str]]) -> bool:
    return all(cell.isdecimal() for row in rows for cell in row if cell)


def _number(cell: str, where: str, has_points: bool) -> float:
    match = NUMBER.fullmatch(cell)
    if not match:
        raise InputError(f"{where} is {repr(cell) if cell else 'empty'}, not a number. Correct that cell.")
    if has_points and "," in cell:
        raise InputError(f"{where} is {cell!r}, and others have a point. Use one decimal mark, and none for thousands.")
    return float(match[1].replace(",", ".")) / (100 if match[2] == "%" else 1)


def _cell(rows: Rows, line: int, column: int) -> str:
    row = rows.get(line, [])
    return row[column] if 0 <= column < len(row) else ""


def _lost_from_list(
    text: str, rows: Rows, lines: list[int], columns: list[int], values: np.ndarray
) -> Iterator[tuple[int, int]]:
    """The line and column of each cell that looks like a heading, footer or blank line, but belongs to a list."""
    if len(columns) == 1:
        ends = [(lines[0] - 1, columns[0]), (lines[-1] + 1, columns[0])]
        # How pandas writes a missing value in a lone column.
        yield from ((line, 0) for line, typed in enumerate(text.splitlines(), 1) if line > 1 and typed == '""')
    else:
        ends = [(lines[0], columns[0] - 1), (lines[0], columns[-1] + 1)]
    for place, (last, before) in zip(ends, (values[:2], values[:-3:-1]), strict=True):
        found = NUMBER.findall(_cell(rows, *place))
        # "about 450" carries on from 460 and 470; "Camera 2" does not.
        if len(found) == 1 and last != before:
            steps = (float(found[0][0].replace(",", ".")) - last) / (last - before)
            if 0.5 < steps < 2 and " " in _cell(rows, *place):
                yield place


def read_table(path: Path) -> np.ndarray:
    """(rows, columns) float64, with every cell filled."""
    check_exists(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a table. Give a smaller CSV.")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    try:
        rows = {} if "\0" in text else _best_split(text)
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV ({error}). Export it again.") from None
    if not any(map(_count_numbers, rows.values())):
        raise InputError(f"{path} holds no table of numbers. Save it as CSV or plain text.")
    body, columns = _body(rows)
    has_points = any("." in row[column] for row in body.values() for column in columns)

    def number(line: int, column: int) -> float:
        return _number(_cell(rows, line, column), f"{path}, line {line}, column {column + 1}", has_points)

    table = np.array([[number(line, column) for column in columns] for line in body])
    if min(table.shape) == 1 < table.size:
        for place in _lost_from_list(text, rows, list(body), columns, table.ravel()):
            number(*place)  # Raises, naming the cell.
    return table
