"""Learns each column's scale or vocabulary from training rows, and replays it on any rows."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.config import Settings
from propsage.errors import DataError, Note, plural
from propsage.features import Encoder, Encoding
from propsage.graph import Layout
from propsage.graph.visibility import known_dates
from propsage.ingest.parsing import Parsed
from propsage.kernels.features import AGE_BENDS, COUNT_BENDS, KNOTS, NUMBER_BENDS
from propsage.kernels.visibility import TIMELESS

_VOCABULARY = {"category": 512, "text": 4096, "list": 4096}
_EDGE_VOCABULARY = 32
_PAIRS_PER_WORD = 3  # so that more rows with the same words add no weights
_MOST_PAIRED = 50_000  # texts, that those are chosen from
_MOST_ROWS = 1_000_000  # of a table, that scales and vocabularies are learned from
_MOST_CURVES = 64  # a table with more numbers than this gets straight lines
_FEWEST_GAPS = 10  # that a model can learn from, unless they are over a hundredth of the rows
_SHARES = np.array([NormalDist().cdf(score) for score in np.linspace(-3, 3, KNOTS)])

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # the row, slot and value of some cells


def fit_encoding(
    tables: Sequence[Parsed],
    fitted: Mapping[int, np.ndarray],
    layout: Layout,
    settings: Settings,
    example_times: np.ndarray | None,
    tick: int,
    paired: Collection[int] = (),
) -> Encoding:
    """Learn every column's encoder, and lay the slots out table by table.

    `fitted` gives each table's rows that training may read, in an order that does not depend on the file's.
    `example_times` are those of the training examples, if they have times. The texts of the `paired` tables also get
    slots for pairs of words.
    """
    parsed = {rows.table: rows for rows in tables}
    dated = example_times is not None
    encoders: list[Encoder] = []
    age_slots = []
    spans = []
    size = 0
    for number, table in enumerate(layout.tables):
        start = size
        if number in parsed:
            own = _fit_table(parsed[number], fitted[number], start, table.edges, settings, example_times, paired)
            encoders += own
            size += sum(encoder.size for encoder in own)
        if settings.context and dated and table.dated:
            age_slots.append(size)
            size += 1 if table.edges else 1 + AGE_BENDS
        else:
            age_slots.append(-1)
        spans.append((start, size))
    count_slots = []
    for relation in layout.relations:
        if settings.context and relation.upward:
            count_slots.append(size)
            size += 1 + COUNT_BENDS
        else:
            count_slots.append(-1)
    return Encoding(tuple(encoders), tuple(age_slots), tuple(count_slots), tuple(spans), size, tick, dated)


def _fit_table(
    rows: Parsed,
    fitted: np.ndarray,
    first: int,
    edges: bool,
    settings: Settings,
    example_times: np.ndarray | None,
    paired: Collection[int],
) -> list[Encoder]:
    """An encoder for each column that has a value in the fitted rows, with slots from `first` on."""
    columns = _columns(rows, edges, settings, dated=example_times is not None)
    numbers = sum(kind == "number" for kind, _ in columns.values())
    bent = settings.curves and not edges and numbers <= _MOST_CURVES
    sample = fitted[:: len(fitted) // _MOST_ROWS + 1]
    encoders = []
    for column, (kind, series) in columns.items():
        given = series = series.gather(sample)
        if kind == "date" and example_times is not None:
            series = _distances(series, rows.times[sample], example_times)
        if column not in rows.columns and series.n_unique() == 1:
            continue  # examples that were all on Mondays say nothing of a Tuesday
        if learned := _learn(kind, series, bent, edges):
            encoder = Encoder(rows.table, column, kind, first, calendar=column not in rows.columns, **learned)
            if kind == "text" and rows.table in paired:
                most = _PAIRS_PER_WORD * len(encoder.vocabulary)
                pairs = _commonest(_pairs(series.drop_nulls().tail(_MOST_PAIRED))["pair"], most)
                encoder = replace(encoder, size=encoder.size + len(pairs), vocabulary=encoder.vocabulary + pairs)
            if kind == "date" and example_times is not None:
                given = _offsets(given, rows.times[sample])
            encoders.append(replace(encoder, fill=_choose_fill(encoder, given)))
            first += encoder.size
    return encoders


def _choose_fill(encoder: Encoder, series: pl.Series) -> float | None:
    """A column's typical value, if its gaps are too few to learn from. A text's or a list's gap has no effect."""
    if encoder.calendar or series.null_count() >= min(_FEWEST_GAPS, len(series) / 100):
        return None
    match encoder.kind:
        case "number" | "date" | "boolean":
            return float(np.nanquantile(series.cast(pl.Float64).to_numpy(), 0.5, method="lower"))
        case "category":
            return float(np.bincount(_cells(encoder, series.drop_nulls(), encoder.column)[1]).argmax())
    return None


def _offsets(dates: pl.Series, times: np.ndarray) -> pl.Series:
    """Each date less its row's time. One that may be yet to come must look exactly like a gap, so it is null too."""
    offsets = dates.cast(pl.Float64).to_numpy() - times
    return pl.Series(np.where((offsets <= 0) & (np.abs(times) < TIMELESS), offsets, np.nan), nan_to_null=True)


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
    known = known_dates(dates.cast(pl.Float64).to_numpy(), np.where(undated, stand_ins, example_times.max()))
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
            size = 2 + NUMBER_BENDS if bent else 2
            return {"size": size, "bent": bent, "knots": tuple(knots.tolist()), "scores": scores}
        case "vector":
            norms = present.list.eval(pl.element() ** 2).list.sum().sqrt().to_numpy()
            typical = float(np.median(norms[norms > 0])) if norms.any() else 1.0
            return {"size": 1 + int(present.list.len().to_numpy().max()), "scale": 2 / typical}
    tokens = present if kind == "category" else present.list.unique().explode().drop_nulls()
    common = _commonest(tokens, _EDGE_VOCABULARY if edges else _VOCABULARY[kind])
    return {"size": 2 + len(common), "vocabulary": common}


def _commonest(tokens: pl.Series, most: int) -> tuple[str, ...]:
    """In alphabetical order. Tokens seen once share the slot for unknown ones, which is how that slot gets trained."""
    counts = tokens.alias("token").value_counts().sort("count", "token", descending=[True, False])
    return tuple(counts.filter(pl.col("count") > 1)["token"].head(most).sort())


def _pairs(words: pl.Series) -> pl.DataFrame:
    """The `row` and `pair` of each distinct pair of neighbouring words in some lists of words."""
    flat = words.to_frame("word").with_row_index("row").explode("word")
    follows = pl.col("row") == pl.col("row").shift()
    pair = pl.when(follows).then(pl.col("word").shift() + " " + pl.col("word"))
    return flat.select("row", pair=pair).drop_nulls().unique().sort("row", "pair")


def encode(rows: Parsed, encoding: Encoding, name: str, notes: list[Note]) -> Iterator[Ragged]:
    """The rows' cells, in pieces. Numbers and dates are stored as given, and scaled when a batch is made."""
    columns = rows.calendar | rows.columns
    encoders = [encoder for encoder in encoding.encoders if encoder.table == rows.table]
    unknown = Counter[tuple[str, str]]()
    notes += _note_filled(rows, encoders, name, dated=encoding.dated)
    for span in spool.spans(len(rows), max(1, 4 * spool.PIECE // max(len(encoders), 4))):
        entries = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        count = span.stop - span.start
        parts = [(encoder, columns[encoder.column][1]) for encoder in encoders]
        if count < len(rows):
            parts = [(encoder, series[span]) for encoder, series in parts]
        for numeric, run in groupby(parts, lambda part: part[0].kind in ("number", "date")):
            if numeric:
                entries += _numbers(list(run), rows.times[span], dated=encoding.dated)
                continue
            for encoder, series in run:
                filled, series = values.present(series)
                places, slots, weights = _cells(encoder, series, f"{name}.{encoder.column}")
                if len(filled) < count:
                    entries += _gaps(encoder, np.delete(np.arange(count), filled))
                entries.append((filled[places], slots + encoder.first + 1, weights))
                if encoder.kind in _VOCABULARY and (rare := len(slots) - int(np.count_nonzero(slots))):
                    unknown[encoder.column, encoder.kind] += rare
        yield Ragged.from_entries(count, *map(np.concatenate, zip(*entries, strict=True)))
    for (column, kind), count in unknown.items():
        text = (
            plural(count, "value was", "values were") if kind == "category" else plural(count, "word was", "words were")
        )
        notes.append(
            Note("unmatched", f"{name}.{column}", f"{text} rare or unseen in training, and read as unknown", count)
        )


def _note_filled(rows: Parsed, encoders: Sequence[Encoder], name: str, *, dated: bool) -> Iterator[Note]:
    for encoder in encoders:
        if encoder.fill is not None and encoder.column not in rows.absent:
            series = rows.columns[encoder.column][1]
            state = "empty"
            if dated and encoder.kind == "date":
                series = _offsets(series, rows.times)[: rows.height].filter(
                    np.abs(rows.times[: rows.height]) < TIMELESS
                )
                state = "empty or yet to come"
            if series.has_nulls() and (count := series.head(rows.height).null_count()):
                text = f"it is {state} in {plural(count, 'row')}. Training met too few gaps, so a typical value is used"
                yield Note("coerced", f"{name}.{encoder.column}", text, count)


def _gaps(encoder: Encoder, rows: np.ndarray) -> Iterator[_Entries]:
    """The cells of rows in which a column that is no number or date is empty."""
    ones = np.ones(len(rows))
    firsts = np.full(len(rows), encoder.first)
    yield rows, firsts, ones if encoder.fill is None else np.zeros(len(rows))
    if encoder.kind == "category" and encoder.fill is not None:
        yield rows, firsts + 1 + int(encoder.fill), ones
    elif encoder.fill:
        yield rows, firsts + 1, ones


def _numbers(columns: list[tuple[Encoder, pl.Series]], times: np.ndarray, *, dated: bool) -> Iterator[_Entries]:
    """The cells of several columns, which for one wide row is far quicker than in turn."""
    numbers = np.array([series.to_numpy() for _, series in columns], np.float64)
    missing = np.isnan(numbers)
    firsts = np.array([encoder.first for encoder, _ in columns])
    numbers[missing] = 1
    fills = []
    has_gaps = np.any(missing, axis=1)
    for place, (encoder, _) in enumerate(columns):
        is_offset = dated and encoder.kind == "date"
        if encoder.fill is None or not (has_gaps[place] or is_offset):
            continue
        is_gap = (
            (missing[place] | (numbers[place] > times)) & (np.abs(times) < TIMELESS) if is_offset else missing[place]
        )
        rows = np.flatnonzero(is_gap)
        missing[place, rows] = True
        numbers[place, rows] = 0
        origins = times[rows] if is_offset else np.zeros(len(rows))
        fills.append((rows, np.full(len(rows), encoder.first + 1), encoder.fill + origins))
    yield np.tile(np.arange(len(times)), len(columns)), (firsts[:, None] + ~missing).ravel(), numbers.ravel()
    yield from fills


def _cells(encoder: Encoder, series: pl.Series, place: str) -> tuple[np.ndarray, ...]:
    """For values that are present: the row, the slot after the column's first, and the value of each cell."""
    rows = np.arange(len(series))
    if encoder.kind == "boolean":
        rows = rows[series.to_numpy()]
        return rows, np.zeros_like(rows), np.ones(len(rows))
    given = series
    weights = np.ones(len(series))
    if encoder.kind != "category":
        series = series if encoder.kind == "vector" else series.list.unique().list.sort()
        lengths = series.list.len().to_numpy().astype(np.int64)
        rows = rows.repeat(lengths)
        series = series.filter(lengths > 0).explode()
        weights = 1 / np.sqrt(lengths[rows])
    if encoder.kind == "vector":
        if len(odd := lengths[(lengths != encoder.size - 1) & (lengths > 0)]):
            raise DataError(f"{place} holds vectors of {encoder.size - 1} numbers, but one has {odd[0]}.")
        numbers = (series.fill_null(0).to_numpy() * encoder.scale).clip(-100, 100)
        kept = np.flatnonzero(numbers)
        return rows[kept], kept % max(encoder.size - 1, 1), numbers[kept]
    slots = _token_slots(encoder, series)
    if not encoder.pair_slots:
        return rows, slots, weights
    pairs = _pairs(given)
    pair_slots = _token_slots(encoder, pairs["pair"])
    pair_rows = pairs["row"].to_numpy()[pair_slots > 0].astype(np.int64)
    pair_weights = 1 / np.sqrt(lengths[pair_rows])
    return np.append(rows, pair_rows), np.append(slots, pair_slots[pair_slots > 0]), np.append(weights, pair_weights)


def _token_slots(encoder: Encoder, tokens: pl.Series) -> np.ndarray:
    """int64 [tokens]: each one's slot, counted from the one for unknown tokens."""
    if len(tokens) <= max(values.FEW, len(encoder.vocabulary)):
        return np.array([encoder.token_slots.get(token, 0) for token in tokens.to_list()], np.int64)
    return values.filled(tokens.cast(pl.Enum(encoder.vocabulary), strict=False).to_physical(), -1) + 1
