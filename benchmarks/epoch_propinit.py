"""One epoch of `--preset propinit`, a training step and a validation pass, beside the same model in DGL.

python benchmarks/epoch_propinit.py [DGL_PYTHON] [--turns 3]
"""

import sys

from harness import HERE, HGB, RACE_HEADER, data, finish, print_table, race, race_options, sized, time_epochs


def ours(name, width):
    import propsage

    def run(epochs):
        tables = data("tasks", name, "tables")
        target = f"{HGB[name]}.label"
        model = propsage.fit(tables, target, preset="propinit", settings={"width": width}, epochs=epochs)
        return max(epoch.score for epoch in model.report.networks[0].epochs[:55])  # as far as the peer gets

    finish(time_epochs(run, *sized((5, 205), (1, 2))))


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(sys.argv[2], int(sys.argv[3]))
    else:
        python, turns = race_options(__doc__)
        own = [sys.executable, __file__, "ours"]
        peer = [python, HERE / "peers" / "dgl_propinit.py"]
        cases = sized([(name, width) for name in ("acm", "dblp") for width in (16, 64)], [("acm", 16)])
        rows = [
            race(f"{name}, width {width}", [*own, name, width], [*peer, name, width], turns) for name, width in cases
        ]
        print_table(RACE_HEADER, rows)
