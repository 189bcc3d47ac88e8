"""The one way from examples to scores, for validation, test, batch and live use."""

from propsage.scoring.answers import Wanted, answer, make_columns
from propsage.scoring.outputs import run, run_networks, score

__all__ = ["Wanted", "answer", "make_columns", "run", "run_networks", "score"]
