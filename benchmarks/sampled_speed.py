"""Examples a second in sampled training and scoring on flights, beside RelBench's recipe on PyG.

python benchmarks/sampled_speed.py PYG_PYTHON [--turns 3]

Both have two layers, one width, one fan-out and batches of 512. Sampling is included, and building the graph is not.
"""

import statistics
import sys
import time
import warnings

from harness import HERE, data, finish, in_new_process, print_table, race_options

CASES = [(64, "16,8"), (128, "32,16")]


def ours(width, fanout):
    import numpy as np

    import propsage
    from propsage import questions, scoring
    from propsage.training.learner import Learner

    seconds, epoch = [], Learner.epoch

    def timed(*arguments):
        start, loss = time.perf_counter(), epoch(*arguments)
        seconds.append(time.perf_counter() - start)
        return loss

    Learner.epoch = timed
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    settings = {"width": width, "fanout": fanout, "budget": 10**6, "batch_size": 512, "epoch_size": 10_240}
    settings |= {"max_epochs": 2, "blend": False, "trees": False, "study": False}
    history = data("tasks", "flights", "history")
    model = propsage.fit(history, "flights.late", label_time="late_known_at", settings=settings)
    bundle, table = model._bundle, model._bundle.description.table
    rows = bundle.graph.base
    held = np.flatnonzero((rows.table == table) & (rows.time > bundle.description.cutoff)).astype(np.int32)
    examples = questions.examples_of(bundle.graph, table, np.random.default_rng(0).permutation(held)[:10_240])
    start = time.perf_counter()
    scoring.run(bundle, bundle.graph, examples)
    finish({"train": 10_240 / seconds[-1], "score": len(examples) / (time.perf_counter() - start)})


def row(python, turns, width, fanout):
    own = [sys.executable, __file__, "ours", width, fanout]
    peer = [python, HERE / "peers" / "pyg_relbench.py", data("tasks", "flights", "history"), "speed", width, fanout]
    pairs, cells = [(in_new_process(own), in_new_process(peer)) for _ in range(turns)], []
    for key in ("train", "score"):
        speeds = (statistics.median(run[key] for run in side) for side in zip(*pairs, strict=True))
        ratio = statistics.median(first[key] / second[key] for first, second in pairs)
        cells += [" / ".join(f"{speed:,.0f}" for speed in speeds), f"**{ratio:.1f}**"]
    return [f"Width {width}, fan-out {fanout}", *cells]


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(int(sys.argv[2]), sys.argv[3])
    else:
        python, turns = race_options(__doc__)
        header = ["Ours / PyG", "Trained a second", "Ratio", "Scored a second", "Ratio"]
        print_table(header, [row(python, turns, *case) for case in CASES])
