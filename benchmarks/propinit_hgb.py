"""PropInit's Table IV: ACM, IMDB and DBLP with no features, five runs of each method; and its stochastic variant."""

import sys
from dataclasses import replace
from unittest.mock import patch

from baselines import available_methods, starting_from
from harness import HGB, data, finish, in_new_process, mean_and, peak_mb, print_table, remembered, sized

import propsage
from propsage import sampling

NAMES = sized(["acm", "imdb", "dblp"], ["imdb"])


def fit_and_test(name, method, seed, **changes):
    with starting_from(method) as settings:
        model = propsage.fit(
            data("tasks", name, "tables"),
            f"{HGB[name]}.label",
            preset="propinit",
            settings=settings | changes,
            seed=seed,
        )
        metrics = model.evaluate(labels=data("tasks", name, "truth.parquet")).metrics
        starting = model._bundle.network.members[0].initializer.vectors.numel()
    nodes = model.report.nodes
    width = model.settings.width
    # The first terms of eqs. 11 and 12. Nodes that no edge joins to a target have no vector.
    formula = (
        width * len(nodes) * (model.settings.partitions[0] + 1) if method == "PropInit" else width * sum(nodes.values())
    )
    peak = peak_mb()
    return metrics | {"parameters": model.report.parameters, "starting": starting, "formula": formula, "peak_mb": peak}


def runs(name, method):
    return [
        remembered(f"table4/{name} {method} {seed}", lambda seed=seed: fit_and_test(name, method, seed))
        for seed in range(sized(5, 1))
    ]


def shared_subgraph(graph, examples, visibility, scope, *rest, **options):
    shared = replace(scope, whole_graph=True, budget=2**30)
    return sampling.expand(graph, examples, visibility, shared, *rest, **options)


def stochastic(shared, seed):
    with patch.object(sampling.inputs, "expand", shared_subgraph if shared else sampling.expand):
        return fit_and_test("dblp", "PropInit", seed, mode="sampled")


def main():
    methods = available_methods()
    rows = []
    for name in NAMES:
        for method in methods:
            # A process for each, so that the peak is the method's own.
            remembered(
                f"table4/{name} {method}",
                lambda name=name, method=method: in_new_process([sys.executable, __file__, name, method]),
            )
            results = runs(name, method)
            scores = [mean_and("error", (run[metric] for run in results)) for metric in ("micro_f1", "macro_f1")]
            sizes = [f"{results[0][size]:,.0f}" for size in ("parameters", "starting", "formula", "peak_mb")]
            rows.append([f"{name.upper()}, {method}", *scores, *sizes])
    print_table(["", "Micro-F1", "Macro-F1", "Parameters", "In starting vectors", "By eq. 11 or 12", "Peak, MB"], rows)
    rows = []
    for title, shared in (("A subgraph per example", False), ("One subgraph per batch", True)):
        results = [
            remembered(f"table4/stochastic {shared} {seed}", lambda shared=shared, seed=seed: stochastic(shared, seed))
            for seed in range(sized(3, 1))
        ]
        rows.append([title, mean_and("error", (run["micro_f1"] for run in results))])
    print_table(["Stochastic PropInit on DBLP", "Micro-F1"], rows)


if __name__ == "__main__":
    finish({"runs": len(runs(*sys.argv[1:]))}) if sys.argv[1:] else main()
