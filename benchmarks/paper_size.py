"""From Parquet to a model and the last day's scores, on a synthetic graph of the size of PropInit's fraud graph.

python benchmarks/paper_size.py [SCALE[,EPOCHS] ...]

Scale 1 needs about 45 GB free in the temporary folder.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import HERE, print_table, propsage_command, remembered, sized, watched
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

WIDTH = 8


def measure(scale, epochs=3):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Path(name, "model")
        watched([sys.executable, HERE / "marketplace.py", folder, scale])
        options = "--target", "users.is_fraud", "--preset", "propinit", "--epochs", epochs, "-o", model
        settings = "--set", f"width={WIDTH}", "--set", "fanout=10", "--set", f"validation={1 / 11}"
        fit = watched(propsage_command("fit", folder / "history", *options, *settings))
        predict = watched(propsage_command("predict", model, folder / "new", "-o", folder / "scores.parquet"))
        scores = pl.read_parquet(folder / "scores.parquet").join(pl.read_parquet(folder / "truth.parquet"), "user_id")
        report = json.loads((model / "report.json").read_text())
        weights = load_file(model / "weights.safetensors")
        new = [pl.scan_parquet(table) for table in (folder / "new").iterdir()]
        links = (table.select(pl.col("^.*_id$").count()).collect().row(0)[1:] for table in new)
        layout = json.loads((model / "model.json").read_text())["layout"]
        return {
            **{f"fit {name}": value for name, value in fit.items()},
            **{f"predict {name}": value for name, value in predict.items()},
            "types": len(report["nodes"]),
            "links": len(layout["links"]),
            "nodes": sum(report["nodes"].values()),
            "new rows": sum(table.select(pl.len()).collect().item() for table in new),
            "edges": report["edges"],
            "new edges": sum(map(sum, links)),
            "labelled": report["training_rows"] + report["validation"]["rows"],
            "auroc": roc_auc_score(scores["label"], scores["probability"]),
            "initial": int(sum(np.size(weight) for name, weight in weights.items() if ".initializer." in name)),
            "model_gb": sum(file.stat().st_size for file in model.rglob("*")) / 1e9,
        }


def column(run):
    def both(key, scale, digits):
        return " and ".join(f"{run[f'{step} {key}'] / scale:.{digits}f}" for step in ("fit", "predict"))

    return {
        "Node types and links": f"{run['types']} and {run['links']}",
        "Nodes in the fit, and rows of the last day": f"{run['nodes']:,} and {run['new rows']:,}",
        "Edges, likewise": f"{run['edges']:,} and {run['new edges']:,}",
        "Labelled users": f"{run['labelled']:,}",
        "`fit` and `predict`, minutes": both("seconds", 60, 1),
        "Their peak memory without pages of files, GB": both("own_mb", 1e9 / 2**20, 1),
        "The model, GB": f"{run['model_gb']:.2f}",
        "AUROC on the last day": f"{100 * run['auroc']:.1f}",
        "Initial-vector parameters": f"{run['initial']:,}",
        "As a share of a vector per node": f"{run['initial'] / (WIDTH * run['nodes']):.5%}",
    }


if __name__ == "__main__":
    scales = sys.argv[1:] or sized(["0.01", "0.01,30", "1"], ["0.0001,1"])
    columns = [
        column(remembered(f"paper_size/{scale}", lambda scale=scale: measure(*scale.split(",")))) for scale in scales
    ]
    rows = [[name, *(one[name] for one in columns)] for name in columns[0]]
    print_table(["Synthetic marketplace", *("Scale " + re.sub(",(.*)", r", \1 epochs", one) for one in scales)], rows)
