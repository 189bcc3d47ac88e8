"""Scoring only what an output lacks, and reading only the rows that are news to the model."""

from propsage.nightly.appending import Night, append_scores
from propsage.nightly.cache import Origin

__all__ = ["Night", "Origin", "append_scores"]
