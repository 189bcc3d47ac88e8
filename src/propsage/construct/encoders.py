"""Learns each column's scale or vocabulary from training rows, and replays it on any rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.config import Settings
from propsage.construct.parsing import Parsed
from propsage.errors import DataError, Note
from propsage.kernels.features import AGE_BENDS, COUNT_BENDS, KNOTS, NUMBER_BENDS, TIMELESS
from propsage.layout import Encoder, Encoding, Layout

_VOCABULARY = {"category": 512, "text": 4096, "list": 4096}
_EDGE_VOCABULARY = 32
_MOST_ROWS = 1_000_000  # of a table, that scales and vocabularies are learned from
_MOST_CURVES = 64  # a table with more numbers than this gets straight lines
_SHARES = np.array([NormalDist().cdf(score) for score in np.linspace(-3, 3, KNOTS)])


def fit_encoding(
    tables: Sequence[Parsed],
    fitted: Mapping[int, np.ndarray],
    layout: Layout,
    settings: Settings,
    example_times: np.ndarray | None,
    tick: int,
) -> Encoding:
    """`fitted` gives each table's rows that training may read, in an order that does not depend on the file's."""
    parsed = {rows.table: rows for rows in tables}
    dated = example_times is not None
    encoders, age_slots, spans, size = [], [], [], 0
    for number, table in enumerate(layout.tables):
        start = size
        columns = _columns(parsed[number], table.edges, settings, dated) if number in parsed else {}
        bent = (
            settings.curves
            and not table.edges
            and sum(kind == "number" for kind, _ in columns.values()) <= _MOST_CURVES
        )
        for column, (kind, series) in columns.items():
            sample = fitted[number][:: len(fitted[number]) // _MOST_ROWS + 1]
            series = series.gather(sample)
            if kind == "date" and example_times is not None:
                series = _distances(series, parsed[number].times[sample], example_times)
            if learned := _learn(kind, series, bent, table.edges):
                encoders.append(
                    Encoder(number, column, kind, size, calendar=column not in parsed[number].columns, **learned)
                )
                size += learned["size"]
        aged = settings.context and dated and table.dated
        age_slots.append(size if aged else -1)
        size += aged * (1 if table.edges else 1 + AGE_BENDS)
        spans.append((start, size))
    count_slots = []
    for relation in layout.relations:
        counted = settings.context and relation.upward
        count_slots.append(size if counted else -1)
        size += counted * (1 + COUNT_BENDS)
    return Encoding(tuple(encoders), tuple(age_slots), tuple(count_slots), tuple(spans), size, tick, dated)


def _columns(rows: Parsed, edges: bool, settings: Settings, dated: bool) -> dict[str, tuple[Any, pl.Series]]:
    if not settings.features:
        return {}
    # Under a dated target, a place on the calendar would not carry over to later rows.
    calendar = {name: part for name, part in rows.calendar.items() if not (dated and part[0] == "date")}
    return rows.columns | (calendar if settings.context and not edges else {})


def _distances(dates: pl.Series, row_times: np.ndarray, example_times: np.ndarray) -> pl.Series:
    """How long before its row's time each date is; or, in an undated row, before a typical example's."""
    undated = np.abs(row_times) >= TIMELESS
    stand_ins = np.random.default_rng(0).choice(example_times, len(dates))
    known = dates <= pl.Series(np.where(undated, stand_ins, example_times.max()))
    return (pl.Series(np.where(undated, stand_ins, row_times)) - dates).filter(known)


def _learn(kind: str, series: pl.Series, bent: bool, edges: bool) -> dict[str, Any]:
    """An encoder's own fields, or none if the training rows hold no value."""
    present = series.drop_nulls()
    if present.is_empty():
        return {}
    match kind:
        case "boolean":
            return {"size": 2}
        case "number" | "date":
            numbers = np.sort(present.cast(pl.Float64).to_numpy())
            knots = np.unique(numbers[(_SHARES * len(numbers)).astype(int)])
            ranks = (numbers.searchsorted(knots) + numbers.searchsorted(knots, "right")) / (2 * len(numbers))
            scores = tuple(NormalDist().inv_cdf(rank) for rank in ranks.clip(_SHARES[0], _SHARES[-1]))
            return {"size": 2 + bent * NUMBER_BENDS, "bent": bent, "knots": tuple(knots.tolist()), "scores": scores}
        case "vector":
            norms = present.list.eval(pl.element() ** 2).list.sum().sqrt().to_numpy()
            typical = float(np.median(norms[norms > 0])) if norms.any() else 1.0
            return {"size": 1 + int(present.list.len().to_numpy().max()), "scale": 2 / typical}
    tokens = present if kind == "category" else present.list.unique().explode().drop_nulls()
    counts = tokens.alias("token").value_counts().sort("count", "token", descending=[True, False])
    # Tokens seen once share the slot for unknown ones, which is how that slot gets trained.
    common = counts.filter(pl.col("count") > 1)["token"].head(_EDGE_VOCABULARY if edges else _VOCABULARY[kind])
    return {"size": 2 + len(common), "vocabulary": tuple(common.sort())}


def encode(rows: Parsed, encoding: Encoding, name: str, notes: list[Note]) -> Iterator[Ragged]:
    """The rows' cells, in pieces. Numbers and dates are stored as given, and scaled when a batch is made."""
    columns, encoders = rows.calendar | rows.columns, [one for one in encoding.encoders if one.table == rows.table]
    unknown = Counter[tuple[str, str]]()
    for span in spool.spans(len(rows), max(1, 4 * spool.PIECE // max(len(encoders), 4))):
        entries, count = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))], span.stop - span.start
        parts = [
            (one, columns[one.column][1][span] if count < len(rows) else columns[one.column][1]) for one in encoders
        ]
        for numeric, run in groupby(parts, lambda part: part[0].kind in ("number", "date")):
            if numeric:
                entries.append(_numbers(list(run), count))
                continue
            for encoder, series in run:
                filled, series = values.present(series)
                places, slots, weights = _cells(encoder, series, f"{name}.{encoder.column}")
                if len(filled) < count:
                    missing = np.delete(np.arange(count), filled)
                    entries.append((missing, np.full(len(missing), encoder.first), np.ones(len(missing))))
                entries.append((filled[places], slots + encoder.first + 1, weights))
                if encoder.kind in _VOCABULARY and (rare := len(slots) - int(np.count_nonzero(slots))):
                    unknown[encoder.column, encoder.kind] += rare
        yield Ragged.from_entries(count, *map(np.concatenate, zip(*entries, strict=True)))
    for (column, kind), count in unknown.items():
        text = f"{count:,} {'values' if kind == 'category' else 'tokens'} were rare or unseen in training"
        notes.append(Note("unmatched", f"{name}.{column}", f"{text}, and count as unknown", count))


def _numbers(columns: list[tuple[Encoder, pl.Series]], rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, slot and value of each cell of several columns, which for one wide row is far quicker than in turn."""
    numbers = np.array([series.to_numpy() for _, series in columns], np.float64)
    missing, firsts = np.isnan(numbers), np.array([encoder.first for encoder, _ in columns])
    numbers[missing] = 1
    return np.tile(np.arange(rows), len(columns)), (firsts[:, None] + ~missing).ravel(), numbers.ravel()


def _cells(encoder: Encoder, series: pl.Series, place: str) -> tuple[np.ndarray, ...]:
    """For values that are present: the row, the slot after the column's first, and the value of each cell."""
    rows = np.arange(len(series))
    if encoder.kind == "boolean":
        rows = rows[series.to_numpy()]
        return rows, np.zeros_like(rows), np.ones(len(rows))
    weights = np.ones(len(series))
    if encoder.kind != "category":
        series = series if encoder.kind == "vector" else series.list.unique().list.sort()
        lengths = series.list.len().to_numpy().astype(np.int64)
        rows, series = rows.repeat(lengths), series.filter(lengths > 0).explode()
        weights = 1 / np.sqrt(lengths[rows])
    if encoder.kind == "vector":
        if len(odd := lengths[(lengths != encoder.size - 1) & (lengths > 0)]):
            raise DataError(f"{place} holds vectors of {encoder.size - 1} numbers, but one has {odd[0]}.")
        numbers = (series.fill_null(0).to_numpy() * encoder.scale).clip(-100, 100)
        kept = np.flatnonzero(numbers)
        return rows[kept], kept % max(encoder.size - 1, 1), numbers[kept]
    if len(series) <= values.FEW:
        slots = np.array([encoder.token_slots.get(token, 0) for token in series.to_list()], np.int64)
    else:
        slots = values.filled(series.cast(pl.Enum(encoder.vocabulary), strict=False).to_physical(), -1) + 1
    return rows, slots, weights
