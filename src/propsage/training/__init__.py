"""From tables and a question to a fitted model."""

from propsage.training.fitting import fit
from propsage.training.job import Job, Problem
from propsage.training.ranker import fit_ranker

__all__ = ["Job", "Problem", "fit", "fit_ranker"]
