"""What a column's values are like. A fixed sample answers most questions, so a large table costs little more."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.discovery import names
from propsage.schema import DECIMAL_POINT
from propsage.values import as_keys, as_lists, as_numbers, as_vectors, is_boolean, numbers, times
from propsage.values.text import is_list

SAMPLE_ROWS = 5000
_PROBE = 200  # distinct values, for the costlier tests
_MOSTLY = 0.9

_DATE_LIKE = (
    r"\d[-/. ]+\w+[-/., ]+\d|^\w{3,9}\.? +\d|^\d{4}[-/年M]\d\d?|^\d{8}T\d|^\d\d?\w{3}\d{4}|^\w{3}-\d{4}$"
    r"|^\d{4}[- ]?[QW]\d|^(?:Q\d|\d\d?)[-/ ]\d{4}$"
)
_BARRED_LIST = r"^[^|\s][^|,;]{0,40}(?:\|[^|\s][^|,;]{0,40})+$"  # Drama|Comedy

Shape = Literal["empty", "whole", "decimal", "date", "list", "vector", "string"]


def sample_rows(height: int) -> np.ndarray:
    if height <= SAMPLE_ROWS:
        return np.arange(height)
    return np.sort(np.random.default_rng(0).choice(height, SAMPLE_ROWS, replace=False))


def as_codes(keys: pl.Series) -> np.ndarray:
    """uint64 [keys]: a hash of each."""
    return keys.fill_null("").hash().to_numpy()


@dataclass(frozen=True, eq=False)
class Column:
    table: str
    series: pl.Series
    sample: pl.Series  # the same rows for each column of a table

    @property
    def name(self) -> str:
        return self.series.name

    @property
    def place(self) -> str:
        return f"{self.table}.{self.name}"

    @cached_property
    def sampled_keys(self) -> pl.Series:
        return as_keys(self.sample.to_frame(), [self.name])

    @cached_property
    def sampled_codes(self) -> np.ndarray:
        return as_codes(self.sampled_keys)

    @cached_property
    def values(self) -> pl.Series:
        """Filled values in their canonical spelling: the sample's, unless that misses what little there is."""
        values = self.sampled_keys.drop_nulls()
        if len(self.sample) == len(self.series) or (len(values) >= _PROBE and (values != values[0]).any()):
            return values
        filled = self.series.drop_nulls()
        rare = filled.unique(maintain_order=True).head(2)
        more = pl.concat([filled.gather(sample_rows(len(filled))), rare]) if len(filled) > SAMPLE_ROWS else filled
        return as_keys(more.to_frame(), [self.name]).drop_nulls()

    @cached_property
    def distinct(self) -> pl.Series:
        """In an order that does not depend on the rows'."""
        distinct = self.values.unique()
        return distinct.gather(distinct.hash().arg_sort())

    @property
    def probe(self) -> pl.Series:
        return self.distinct.head(_PROBE)

    @property
    def filled(self) -> float:
        return self.sampled_keys.count() / max(len(self.sample), 1)

    @property
    def repeats(self) -> bool:
        return len(self.distinct) < len(self.values) or (len(self.series) > SAMPLE_ROWS and self.repeated > 0)

    @cached_property
    def keys(self) -> pl.Series:
        """Pieces that were in their canonical spelling already are not held twice."""
        pieces = (self.series[span] for span in spool.spans(len(self.series)))
        both = ((piece, as_keys(piece.to_frame(), [self.name])) for piece in pieces)
        return pl.concat(piece if keys.equals(piece, check_dtypes=True) else keys for piece, keys in both)

    @cached_property
    def integers(self) -> pl.Series | None:
        """The whole column as Int64, which is far quicker to compare than text, if it is all whole numbers."""
        if self.shape != "whole":
            return None
        for source in (lambda: self.series, lambda: self.keys):
            if (integers := source().cast(pl.Int64, strict=False)).count() == source().count():
                return integers
        return None

    @cached_property
    def repeated(self) -> int:
        """How many filled rows of the whole column hold a value that an earlier row has."""
        filled = (self.keys if self.integers is None else self.integers).drop_nulls()
        return 0 if self.integers is not None and (filled.diff() > 0).all() else len(filled) - filled.n_unique()

    @property
    def is_unique(self) -> bool:
        """Whether every row has its own value."""
        if not len(self.series):
            return True
        if self.shape not in ("whole", "string") or self.filled < 1 or self.repeats:
            return False
        return not (self.keys if self.integers is None else self.integers).has_nulls()

    @cached_property
    def span(self) -> tuple[int, int]:
        """The least and greatest of sampled whole numbers."""
        whole = self.distinct.cast(pl.Int64).to_numpy()
        return int(whole.min()), int(whole.max())

    @cached_property
    def full_span(self) -> tuple[int, int]:
        if self.integers is None:
            return self.span
        whole = self.integers.drop_nulls().to_numpy()
        return int(whole.min()), int(whole.max())

    @cached_property
    def is_boolean(self) -> bool:
        return 0 < len(self.distinct) <= 12 and is_boolean(self.distinct)

    @cached_property
    def mean_words(self) -> float:
        # Chinese and Japanese have no spaces, so their characters count in pairs.
        return float(np.mean(self.probe.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\S+").to_numpy()))

    def share(self, pattern: str) -> float:
        """The share of distinct values that match."""
        return int(self.probe.str.contains(pattern).sum()) / max(len(self.probe), 1)

    def has(self, values: pl.Series) -> pl.Series:
        """Which canonical values occur anywhere in the column."""
        own = self.keys if self.integers is None else self.integers
        wanted = values.cast(own.dtype, strict=False)
        present = own.filter(own.is_in(wanted.drop_nulls().implode())).cast(pl.String)
        return values.is_in(present.implode())

    @cached_property
    def shape(self) -> Shape:
        if not len(self.values):
            return "empty"
        dtype = self.series.dtype
        if dtype in (pl.Date, pl.Datetime):
            return "date"
        if is_list(self.series) or self.share(r"(?s)^\[.*\]$|^\{[^:]*\}$") >= _MOSTLY:
            return "vector" if self._is_vector() else "list"
        if self.share(_BARRED_LIST) >= 0.3:
            return "list"
        whole = self.distinct.cast(pl.Int64, strict=False)
        if not whole.has_nulls():
            return "whole" if (whole.cast(pl.String) == self.distinct).all() else "string"
        if dtype.is_numeric() or dtype in (pl.Time, pl.Duration):
            return "decimal"
        if self.share(r"\d") < 0.5:
            return "string"
        if self._is_dates():
            return "date"
        is_mixed_id = names.is_id(self.name) and self.share(r"\d[A-Za-z]$|^[A-Za-z]") > 0  # 85123 beside 85123A
        return "decimal" if self._is_numbers() and not is_mixed_id else "string"

    def _is_vector(self) -> bool:
        vectors = as_vectors(self.probe, self.place, []).drop_nulls()
        if len(vectors) < _MOSTLY * len(self.probe) or vectors.list.len().n_unique() > 1:
            return False
        items = as_lists(self.probe).explode(empty_as_null=False)
        return len(vectors[0]) >= 8 or items.cast(pl.Int64, strict=False).has_nulls()

    def _is_dates(self) -> bool:
        if self.share(_DATE_LIKE) < 0.6 or self.share(r"^\d\.\d\d?\.\d\d?$") == 1:  # 1.2.10 is a version
            return False
        return max(times.readings(self.probe).count().row(0)) >= 0.6 * len(self.probe)

    def _is_numbers(self) -> bool:
        if self.share(r"^[-+]?(?:0\d+|\d{19,})$|^\d+[eE]\d+$|^\+\d{7,}$") > 0.1 or self.share(r"\p{L}{4}") > 0.5:
            return False
        values = self.values.gather_every(len(self.values) // 1000 + 1)
        return as_numbers(values, self.place, self.decimal_mark or DECIMAL_POINT, []).count() >= _MOSTLY * len(values)

    @cached_property
    def decimal_mark(self) -> str | None:
        """The format of numbers that are written with commas, if the values show it."""
        commas = self.distinct.str.contains(",", literal=True).any()
        return numbers.decimal_mark(numbers.readings(self.distinct)) if commas else None


Profile = dict[str, Column]  # one table's columns, in order


def profile(table: str, frame: pl.DataFrame) -> Profile:
    sample = frame if frame.height <= SAMPLE_ROWS else frame[sample_rows(frame.height)].rechunk()
    return {series.name: Column(table, series, sampled) for series, sampled in zip(frame, sample, strict=True)}
