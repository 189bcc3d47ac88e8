"""From tables and a target to a fitted model."""

from propsage.training.fitting import fit
from propsage.training.job import Job

__all__ = ["Job", "fit"]
