"""Everything that `fit` learns, and the folder that holds it."""

from propsage.bundle.committing import FORMAT, check_destination, read_stamp, sweep
from propsage.bundle.folder import load, load_graph, save, save_graph
from propsage.bundle.records import Bundle, Description, Weights, build_network
from propsage.bundle.results import Audit, Doubt, DriftReference, Evaluation, NetworkRun, Report, Slice, Study, TreeRun

__all__ = [
    "FORMAT",
    "Audit",
    "Bundle",
    "Description",
    "Doubt",
    "DriftReference",
    "Evaluation",
    "NetworkRun",
    "Report",
    "Slice",
    "Study",
    "TreeRun",
    "Weights",
    "build_network",
    "check_destination",
    "load",
    "load_graph",
    "read_stamp",
    "save",
    "save_graph",
    "sweep",
]
