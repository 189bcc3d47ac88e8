"""The default network on synthetic shops of two sizes, and partitions of a coarsened graph beside plain METIS.

python benchmarks/scale.py
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from harness import finish, in_new_process, print_table, remembered

import propsage
from propsage import partitions
from propsage.example import make_shop
from propsage.training import describe


def write(payments, folder):
    for name, frame in make_shop(int(payments)).items():
        frame.write_parquet(Path(folder, f"{name}.parquet"))
    return {}


def fit(folder, largest):
    """One pass over every training row. The cut is the share of edges between two of the 64 finest parts."""
    found = {}

    def partition(edges, *arguments):
        start, parts = time.perf_counter(), partitions.partition(edges, *arguments)
        found.update(metis=time.perf_counter() - start, cut=(parts[edges.rows, -1] != parts[edges.slots, -1]).mean())
        return parts

    with patch.object(describe, "partition", partition), patch.object(partitions, "_LARGEST", int(largest)):
        report = propsage.fit(folder, "payments.is_fraud", label_delay="3d", epochs=1).report
    return found | {"weights": report.parameters, "auroc": report.validation.metrics["auroc"]}


def measure(payments, largest):
    with tempfile.TemporaryDirectory() as folder:
        in_new_process([sys.executable, __file__, "write", payments, folder])
        return in_new_process([sys.executable, __file__, "fit", folder, largest])


def row(title, payments, largest=partitions._LARGEST):
    run = remembered(f"scale/{payments} {largest}", lambda: measure(payments, largest))
    figures = f"{run['seconds']:.0f}", f"{run['peak_mb']:,.0f}", f"{run['weights']:,}", f"{100 * run['auroc']:.2f}"
    return [title, *figures, f"{run['metis']:.1f}", f"{run['cut']:.2%}"]


if __name__ == "__main__":
    if sys.argv[1:]:
        finish({"write": write, "fit": fit}[sys.argv[1]](*sys.argv[2:]))
    else:
        print_table(
            ["Synthetic payments", "Fit, s", "Peak, MB", "Weights", "Validation AUROC", "Partitions, s", "Edges cut"],
            [row("50,000", 50_000), row("500,000", 500_000), row("500,000, plain METIS", 500_000, 2**31)],
        )
