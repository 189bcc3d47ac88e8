"""The default network on synthetic shops: two sizes, three ways to partition, and two Ray workers beside one process.

python benchmarks/scale.py [sizes] [partitions] [workers]
"""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from harness import finish, in_new_process, print_table, propsage_command, remembered, sized, watched

FIT = "--target", "payments.is_fraud", "--label-delay", "3d", "--epochs", 1
# The most edges that are listed for METIS, and the most nodes that it is given.
WAYS = {
    "Plain METIS": (2**31, 2**31),
    "METIS on a coarsened graph": (2**31, sized(50_000, 500)),
    "A sample, then the vote": (0, sized(50_000, 500)),
}


def write(kind, size, folder):
    if kind == "shop":
        from propsage.example import make_shop

        for name, frame in make_shop(int(size)).items():
            frame.write_parquet(Path(folder, "history", f"{name}.parquet"), mkdir=True)
    else:
        from marketplace import Marketplace

        Marketplace(float(size), 0).write(Path(folder))
    return {}


@contextmanager
def made(kind, size):
    with tempfile.TemporaryDirectory() as folder:
        in_new_process([sys.executable, __file__, "write", kind, size, folder])
        yield Path(folder, "history"), Path(folder, "model")


def fit_shop(payments):
    with made("shop", payments) as (data, model):
        run = watched(propsage_command("fit", data, *FIT, "-o", model))
        report = json.loads((model / "report.json").read_text())
        return run | {"weights": report["parameters"], "auroc": report["validation"]["metrics"]["auroc"]}


def sizes():
    runs = {
        size: remembered(f"scale/{size}", lambda size=size: fit_shop(size))
        for size in sized((500_000, 5_000_000), [1500])
    }
    rows = [
        [f"{size:,}", *(f"{run[key]:,.0f}" for key in ("seconds", "peak_mb", "weights")), f"{100 * run['auroc']:.2f}"]
        for size, run in runs.items()
    ]
    print_table(["Synthetic payments", "`fit`, s", "Peak resident size, MB", "Weights", "Validation AUROC"], rows)


def cut(folder, target, edges, nodes):
    """The share of edges between two of 16 parts, among the nodes that have one."""
    import propsage
    from propsage.features import partitions
    from propsage.training import reach

    figures = {}
    partition = reach.Reach.partitions

    def timed(self, *arguments):
        start = time.perf_counter()
        parts = partition(self, *arguments)[:, 0]
        figures["partition"] = time.perf_counter() - start
        links = self.graph.base.links
        first, second = parts[links.rows], parts[links.values]
        figures["cut"] = (first != second)[(first >= 0) & (second >= 0)].mean()
        return parts[:, None]

    with (
        patch.object(reach.Reach, "partitions", timed),
        patch.multiple(reach, _MOST_EDGES=int(edges), _SAMPLE=int(nodes)),
        patch.object(partitions, "_LARGEST", int(nodes)),
    ):
        report = propsage.fit(folder, target, epochs=1, settings={"partitions": 16}).report
    return figures | {"auroc": report.validation.metrics["auroc"]}


def partitions():
    rows = []
    for kind, size, target in (
        ("shop", sized(300_000, 1500), "payments.is_fraud"),
        ("marketplace", sized(0.01, 0.0004), "users.is_fraud"),
    ):
        with made(kind, size) as (data, _):
            for way, limits in WAYS.items():
                command = [sys.executable, __file__, "cut", data, target, *limits]
                run = remembered(f"scale/{kind} {way}", lambda command=command: in_new_process(command))
                figures = f"{run['partition']:.1f}", f"{run['peak_mb']:,.0f}", f"{run['cut']:.1%}"
                rows.append([f"{kind.capitalize()}: {way}", *figures, f"{100 * run['auroc']:.1f}"])
    print_table(["Synthetic graph", "Partitions, s", "The fit's peak, MB", "Edges cut", "Validation AUROC"], rows)


def workers():
    with made("shop", sized(500_000, 1500)) as (data, model):
        output = model.with_name("out.parquet")
        rows = []
        for count in sized((1, 2), [1]):
            fit = watched(
                propsage_command("fit", data, *FIT, "--set", "batch_size=1024", "--workers", count, "-o", model)
            )
            embed = watched(propsage_command("embed", model, "--workers", count, "-o", output))
            rows.append([count, f"{fit['seconds']:.0f}", f"{embed['seconds']:.0f}"])
    print_table(["Workers", "`fit`, s", "`embed`, s"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] in (["write"], ["cut"]):
        finish({"write": write, "cut": cut}[sys.argv[1]](*sys.argv[2:]))
    else:
        for part in (sizes, partitions, workers):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
