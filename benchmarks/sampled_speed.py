"""Examples a second in sampled training and scoring on flights, beside RelBench's recipe on PyG.

python benchmarks/sampled_speed.py [PYG_PYTHON] [--turns 3]

Both have two layers, one width, one fan-out and batches of 512. Sampling is included, and building the graph is not.
"""

import statistics
import sys
import time
import warnings
from unittest.mock import patch

from harness import HERE, data, finish, print_table, race_options, sized, take_turns

CASES = sized([(64, "16,8"), (128, "32,16")], [(16, "4,2")])


def ours(width, fanout):
    import numpy as np

    import propsage
    from propsage import questions, scoring
    from propsage.training.learner import Learner

    seconds = []
    epoch = Learner.epoch

    def timed(*arguments):
        start = time.perf_counter()
        loss = epoch(*arguments)
        seconds.append(time.perf_counter() - start)
        return loss

    warnings.simplefilter("ignore", propsage.PropsageWarning)
    settings = {"width": width, "fanout": fanout, "budget": 10**6, "batch_size": 512, "epoch_size": 10_240}
    settings |= {"max_epochs": 2, "blend": False, "trees": False, "study": False, "audit": False}
    history = data("tasks", "flights", "history")
    with patch.object(Learner, "epoch", timed):
        bundle = propsage.fit(history, "flights.late", label_time="late_known_at", settings=settings)._bundle
    table = bundle.description.table
    rows = bundle.graph.base
    held = np.flatnonzero(
        (rows.table == table) & (rows.version_of < 0) & (rows.time > bundle.description.cutoff)
    ).astype(np.int32)
    examples = questions.examples_of(bundle.graph, table, np.random.default_rng(0).permutation(held)[:10_240])
    start = time.perf_counter()
    scoring.run(bundle, bundle.graph, examples)
    finish({"train": 10_240 / seconds[-1], "score": len(examples) / (time.perf_counter() - start)})


def row(python, turns, width, fanout):
    own = [sys.executable, __file__, "ours", width, fanout]
    peer = [python, HERE / "peers" / "pyg_relbench.py", data("tasks", "flights", "history"), "speed", width, fanout]
    sides = take_turns(own, peer, turns)
    cells = []
    for key in ("train", "score"):
        speeds = (statistics.median(run[key] for run in side) for side in sides)
        ratios = [first[key] / second[key] for first, second in zip(*sides, strict=True)] if python else []
        cells += [
            " / ".join(f"{speed:,.0f}" for speed in speeds),
            f"**{statistics.median(ratios):.1f}**" if ratios else "",
        ]
    return [f"Width {width}, fan-out {fanout}", *cells]


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(int(sys.argv[2]), sys.argv[3])
    else:
        python, turns = race_options(__doc__)
        header = ["Ours / PyG", "Trained a second", "Ratio", "Scored a second", "Ratio"]
        print_table(header, [row(python, turns, *case) for case in CASES])
