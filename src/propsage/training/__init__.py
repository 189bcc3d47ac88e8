"""From tables and a question to a fitted model."""

from propsage.training.fitting import fit
from propsage.training.job import Job, Problem

__all__ = ["Job", "Problem", "fit"]
