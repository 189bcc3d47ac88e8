"""A model whose graph grows: rows are checked, scored, stored durably, and folded into the graph."""

from propsage.live.form import MOST_ROWS, Form
from propsage.live.service import Answer, Live

__all__ = ["MOST_ROWS", "Answer", "Form", "Live"]
