"""From tables to a graph: its layout, its rows, and the encoders of their columns."""

from propsage.construct.encoders import fit_encoding
from propsage.construct.growth import (
    add_keys,
    add_tables,
    amend_table,
    note_links,
    remove_rows,
    set_labels,
    with_cells,
    with_labels,
)
from propsage.construct.parsing import Parsed, identify, parse, read_times
from propsage.construct.planning import plan_layout

__all__ = [
    "Parsed",
    "add_keys",
    "add_tables",
    "amend_table",
    "fit_encoding",
    "identify",
    "note_links",
    "parse",
    "plan_layout",
    "read_times",
    "remove_rows",
    "set_labels",
    "with_cells",
    "with_labels",
]
