"""One epoch of `--preset hetsage`, sampling and validation included, beside the same model on PyG's NNConv.

python benchmarks/epoch_hetsage.py [PYG_PYTHON] [--turns 3]
"""

import sys

import datasets
import polars as pl
from harness import HERE, RACE_HEADER, finish, print_table, race, race_options, sized, time_epochs

EPOCHS = sized({"cora": (7, 31), "muta188": (41, 201)}, {"muta188": (2, 2)})  # the peer's, and ours


def ours(name):
    import propsage

    tables, schema, labels = getattr(datasets, name)()
    labels = labels.with_columns(pl.format("class {}", "label").alias("label"))

    def run(epochs):
        model = propsage.fit(tables, labels=labels, schema=schema, preset="hetsage", epochs=epochs)
        return max(epoch.score for epoch in model.report.networks[0].epochs[: EPOCHS[name][0]])

    finish(time_epochs(run, 1, EPOCHS[name][1]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(sys.argv[2])
    else:
        python, turns = race_options(__doc__)
        own = [sys.executable, __file__, "ours"]
        peer = [python, HERE / "peers" / "pyg_hetsage.py"]
        print_table(RACE_HEADER, [race(name, [*own, name], [*peer, name], turns) for name in EPOCHS])
