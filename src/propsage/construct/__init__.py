"""From tables to a graph: its layout, its rows, and the encoders of their columns."""

from propsage.construct.encoders import fit_encoding
from propsage.construct.growth import add_keys, add_tables, note_links, set_labels, with_cells
from propsage.construct.parsing import Parsed, parse, read_times
from propsage.construct.planning import plan_layout

__all__ = [
    "Parsed",
    "add_keys",
    "add_tables",
    "fit_encoding",
    "note_links",
    "parse",
    "plan_layout",
    "read_times",
    "set_labels",
    "with_cells",
]
