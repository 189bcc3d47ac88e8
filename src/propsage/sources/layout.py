"""Finding the table in a grid that people laid out: titles, headers, and rows that hold no data."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from propsage.errors import DataError, Note, plural
from propsage.values.text import MISSING

Row = Sequence[str]

HEAD_ROWS = 60  # the header is looked for among these

_VALUE = re.compile(r"[-+]?\d[-+\d.,:/ TZ]*")
_TOTAL = re.compile(r"(?:grand |overall )?(?:totals?|totale|totaal|sum|summe|gesamt|итого|合计|合計):?", re.IGNORECASE)
_UNIT = re.compile(r"\D{1,12}[23]?\W?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
# Some exports follow the header with a line of column types and a line of constraints.
_DECLARATION = re.compile(
    r"((var)?char|(big|small|tiny)?int(eger)?|float|double|real|decimal|numeric|text|string|date(time)?|timestamp"
    r"|bool(ean)?)(\([\d, ]+\))?|((primary|foreign) key ?(\[.*?\])? ?)+",
    re.IGNORECASE,
)


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _all_names(row: Row) -> bool:
    cells = _filled(row)
    return len(set(cells)) == len(cells) and not any(_VALUE.fullmatch(cell) for cell in cells)


def usual_length(rows: Sequence[Row]) -> int:
    lengths = Counter(len(row) for row in rows if _filled(row))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _is_title(rows: Sequence[Row], index: int, width: int) -> bool:
    """Whether a row is too narrow to be the header, and a better one follows."""
    row = rows[index]
    cells = _filled(row)
    later = [other for other in rows[index + 1 :] if _filled(other)]
    if not later:
        return False
    set_apart = not _filled(rows[index + 1]) or cells[0].startswith("#") or cells[0].endswith(":")
    if len(cells) >= width:
        return False
    if len(cells) == width - 1 and not row[0].strip():  # pandas and R leave the index column unnamed
        return False
    better = next((other for other in later if len(_filled(other)) * 2 > width), None)
    if better is None or len(_filled(better)) <= len(cells):
        return len(cells) * 2 <= width or set_apart
    is_poor_header = len(cells) * 2 <= width or set_apart or not _all_names(row)
    return (is_poor_header and _all_names(better)) or len(cells) == 1


def find_header(rows: Sequence[Row], place: str, notes: list[Note]) -> tuple[int, int]:
    """The index of the header among a file's first rows, and that of the first row of data."""
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        raise DataError(f"{place} is empty. A table needs at least a line of column names.")
    usual = usual_length(rows)
    width = max(len(_filled(rows[index])) for index in used if len(rows[index]) == usual)
    header = next(index for index in used if not _is_title(rows, index, width))
    if above := used.index(header):
        title = _filled(rows[used[0]])[0][:40]
        notes.append(Note("dropped", place, f"{plural(above, 'row')} above the header, starting {title!r}", above))
    names = _filled(rows[header])
    numbers = [name for name in names if _VALUE.fullmatch(name)]
    if numbers[:1] == names[:1] and len(numbers) * 3 >= len(names) and names != [str(n) for n in range(len(names))]:
        raise DataError(
            f"{place} seems to have no header: its first row starts {', '.join(names[:4])[:80]}. "
            "Add a line of column names."
        )
    start = header + 1
    for row in rows[start : start + 2]:
        if not _is_declaration(row, len(names), after_types=start > header + 1):
            break
        start += 1
    if extra := start - header - 1:
        notes.append(Note("dropped", place, f"{plural(extra, 'row')} of column types under the header", extra))
    if start < len(rows) and _is_units(rows[start], rows[start + 1 :]):
        notes.append(Note("dropped", place, "1 row of units under the header", 1))
        start += 1
    return header, start


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds only words such as kg, above columns of numbers, and has nothing that could name a record."""
    units = {column: cell.strip() for column, cell in enumerate(row) if cell.strip() not in (*MISSING, "NA", "-")}
    if not units or (0 in units and not _BRACKETED.fullmatch(units[0])):
        return False
    for column, unit in units.items():
        cells = _filled([other[column] for other in below if column < len(other)])
        values = [cell for cell in cells if cell not in (*MISSING, "NA")]
        if not _UNIT.fullmatch(unit) or len(values) < 2 or not all(map(_VALUE.fullmatch, values)):
            return False
    return True


def _is_declaration(row: Row, width: int, *, after_types: bool) -> bool:
    cells = _filled(row)
    placed = any(" key" in cell.lower() for cell in cells) if after_types else len(cells) == width > 1
    return placed and all(_DECLARATION.fullmatch(cell) for cell in cells)


def column_names(header: Row, place: str) -> list[str]:
    """Trimmed names. A column with none is called by its position."""
    names = [
        " ".join(name.replace("\ufeff", "").split()) or f"column_{number}" for number, name in enumerate(header, 1)
    ]
    return usable_names(names, place)


def usable_names(names: Sequence[str], place: str) -> list[str]:
    """Refuses repeats. Polars takes * and ^...$ for patterns, so those names are put in brackets."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(f"{place} has {count} columns named {name!r}. Give each its own name.")
    return [f"({name})" if name == "*" or (name.startswith("^") and name.endswith("$")) else name for name in names]


def drop_filler(frame: pl.DataFrame, header: Row, place: str, notes: list[Note]) -> pl.DataFrame:
    """Without empty rows, repeats of the header, a closing total, and columns that have neither a name nor a value."""
    unnamed = [column for column, name in zip(frame, header, strict=True) if not name.strip()]
    frame = frame.drop(column.name for column in unnamed if not column.count())
    if not frame.width:
        return frame
    if all(column.has_nulls() for column in frame):
        frame = _drop_rows(frame, pl.all_horizontal(pl.all().is_null()), "empty", place, notes)
    first = frame.to_series()
    if frame.width > 1 and set(frame.dtypes) == {pl.String} and (first == first.name).any():
        repeats = pl.all_horizontal(pl.col(name).eq_missing(name) for name in frame.columns)
        frame = _drop_rows(frame, repeats, "repeated header", place, notes)
    if frame.height > 2 and frame.width > 1 and _is_total(frame):
        notes.append(Note("dropped", place, "the last row, which is a total", 1))
        frame = frame.head(-1)
    return frame


def _is_total(frame: pl.DataFrame) -> bool:
    """Whether the last row is a word for "total" and some figures, which no row before it is."""
    filled = [column for column in frame if column[-1] is not None]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][-1].strip()):
        return False
    label, *figures = filled
    return all(_VALUE.search(column[-1]) for column in figures) and (label == label[-1]).sum() == 1


def _drop_rows(frame: pl.DataFrame, unwanted: pl.Expr, what: str, place: str, notes: list[Note]) -> pl.DataFrame:
    kept = frame.filter(~unwanted)
    if count := frame.height - kept.height:
        notes.append(Note("dropped", place, plural(count, f"{what} row"), count))
    return kept
