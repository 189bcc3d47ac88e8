"""One epoch of `--preset propinit`, a training step and a validation pass, beside the same model in DGL.

python benchmarks/epoch_propinit.py DGL_PYTHON [--turns 3]
"""

import argparse
import sys

from harness import HERE, HGB, RACE_HEADER, data, finish, print_table, race, time_epochs


def ours(name, width):
    import propsage

    def run(epochs):
        tables, target = data("tasks", name, "tables"), f"{HGB[name]}.label"
        model = propsage.fit(tables, target, preset="propinit", settings={"width": width}, epochs=epochs)
        return max(epoch.score for epoch in model.report.networks[0].epochs[:55])  # as far as the peer gets

    finish(time_epochs(run, 5, 205))


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(sys.argv[2], int(sys.argv[3]))
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("dgl_python")
        parser.add_argument("--turns", type=int, default=3)
        options = parser.parse_args()
        own, peer = [sys.executable, __file__, "ours"], [options.dgl_python, HERE / "peers" / "dgl_propinit.py"]
        cases = [(name, width) for name in ("acm", "dblp") for width in (16, 64)]
        rows = [
            race(f"{name}, width {width}", [*own, name, width], [*peer, name, width], options.turns)
            for name, width in cases
        ]
        print_table(RACE_HEADER, rows)
