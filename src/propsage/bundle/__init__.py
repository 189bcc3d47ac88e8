"""Everything that `fit` learns, and the folder that holds it."""

from propsage.bundle.folder import FORMAT, check_destination, load, load_graph, read_stamp, save, save_graph
from propsage.bundle.records import NODE, Bundle, Description, Target, Weights, build_network, counts_steps
from propsage.bundle.results import Held, Report, Run, Slice, Study, TreeRun, Usual

__all__ = [
    "FORMAT",
    "NODE",
    "Bundle",
    "Description",
    "Held",
    "Report",
    "Run",
    "Slice",
    "Study",
    "Target",
    "TreeRun",
    "Usual",
    "Weights",
    "build_network",
    "check_destination",
    "counts_steps",
    "load",
    "load_graph",
    "read_stamp",
    "save",
    "save_graph",
]
