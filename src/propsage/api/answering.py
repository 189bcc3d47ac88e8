"""What a caller wants for some examples, and the frames that hold it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

import polars as pl

from propsage import evaluation, scoring
from propsage.bundle import Bundle
from propsage.cluster import Cluster
from propsage.errors import Note, SettingError, argument, nearest
from propsage.evaluation.ranking_reasons import rank_with_reasons
from propsage.questions import Asked
from propsage.scoring import rankings


@dataclass(frozen=True, kw_only=True)
class Answering:
    wanted: scoring.Wanted = "scores"
    cluster: Cluster = field(default_factory=Cluster)
    reasons: int = 0
    fail_on_drift: bool = False

    def __post_init__(self) -> None:
        if self.wanted not in (choices := get_args(scoring.Wanted)):
            raise SettingError(f"There are no {self.wanted!r} to write. {nearest(str(self.wanted), choices)}")
        evaluation.check_reasons(self.reasons)
        if (self.reasons or self.fail_on_drift) and self.wanted != "scores":
            raise SettingError(
                f"{argument('reasons')} and {argument('fail_on_drift')} are for scores, not {self.wanted}."
            )

    def answer(self, bundle: Bundle, asked: Asked, notes: list[Note]) -> Iterator[pl.DataFrame]:
        """The answers, a piece at a time. Notes on drift are complete only once the last piece has been taken."""
        pieces = self._scores(bundle, asked) if asked.shortlist is None else self._rankings(bundle, asked)
        if self.wanted != "scores" or asked.graph is bundle.graph:  # remembered rows come from no feed
            return pieces
        return evaluation.watched(bundle, asked, pieces, notes, fail=self.fail_on_drift)

    def _scores(self, bundle: Bundle, asked: Asked) -> Iterator[pl.DataFrame]:
        make = partial(scoring.make_columns, self.wanted)
        if self.reasons:
            make = partial(evaluation.columns_with_reasons, self.reasons)
        return scoring.answer(bundle, asked, make, self.cluster)

    def _rankings(self, bundle: Bundle, asked: Asked) -> Iterator[pl.DataFrame]:
        if self.wanted != "scores":
            raise SettingError(f"This model ranks items, and has no {self.wanted}. Use predict.")
        return rankings.answer(bundle, asked, partial(rank_with_reasons, self.reasons), self.cluster)
