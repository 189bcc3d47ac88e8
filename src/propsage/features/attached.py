"""The columns that a model attaches to a graph's rows."""

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.graph import NEVER, Graph, Layout, Rows
from propsage.kernels.anchors import Values


def empty_rows(levels: int = 0) -> Rows:
    """No rows, with a model's columns attached. `levels` counts its levels of partitions."""
    attached: dict[str, np.ndarray | Ragged] = {
        "cells": Ragged.empty(0, np.float64),  # slot -> value
        "partitions": np.empty((0, levels), np.int16),  # from METIS, or -1
        "labels": Ragged.empty(0, np.float32),  # output -> value; empty where there is no label
        "counts": Ragged.empty(0, np.float32),  # what a family of summaries has counted for the node
        "recorded": Ragged.empty(0, np.float64),  # slot -> value, of the columns that a query reads
        "label_time": np.empty(0, np.int64),  # when the label became known; ALWAYS if only its delay decides
    }
    return Rows.empty(attached, {"partitions": -1, "label_time": NEVER})


def empty_graph(layout: Layout) -> Graph:
    """What a fit starts from."""
    return Graph.of(layout, empty_rows())


def kernel_values(rows: Rows) -> Values:
    return Values(rows["cells"].arrays, rows["labels"].arrays, rows["label_time"])
