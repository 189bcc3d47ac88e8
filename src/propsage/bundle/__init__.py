"""Everything that `fit` learns, and the folder that holds it."""

from propsage.bundle.committing import FORMAT, check_destination, read_stamp, sweep
from propsage.bundle.folder import cache_folder, load, load_arrays, load_graph, model_id, save, save_arrays, save_graph
from propsage.bundle.records import Bundle, Description, Weights, build_network
from propsage.bundle.references import Check, Profile
from propsage.bundle.results import (
    Audit,
    ChangedDecisions,
    Comparison,
    Confusion,
    Cut,
    Doubt,
    DriftReference,
    Evaluation,
    NetworkRun,
    NodeState,
    Report,
    Slice,
    SliceDifference,
    Study,
    TreeRun,
)

__all__ = [
    "FORMAT",
    "Audit",
    "Bundle",
    "ChangedDecisions",
    "Check",
    "Comparison",
    "Confusion",
    "Cut",
    "Description",
    "Doubt",
    "DriftReference",
    "Evaluation",
    "NetworkRun",
    "NodeState",
    "Profile",
    "Report",
    "Slice",
    "SliceDifference",
    "Study",
    "TreeRun",
    "Weights",
    "build_network",
    "cache_folder",
    "check_destination",
    "load",
    "load_arrays",
    "load_graph",
    "model_id",
    "read_stamp",
    "save",
    "save_arrays",
    "save_graph",
    "sweep",
]
