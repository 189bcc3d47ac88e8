"""Accuracy on AIFB, read from its N-Triples file, with the RGCN paper's split and default settings.

The folder `aifb` under PROPSAGE_DATA holds aifb_stripped.nt.gz, trainingSet.tsv and testSet.tsv.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import polars as pl
from harness import data, sized

import propsage
from propsage.errors import PropsageWarning


def examples(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t").select(iri="person", label="label_affiliation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=sized(10, 1))
    seeds = parser.parse_args().seeds
    folder = data("aifb")
    train = examples(folder / "trainingSet.tsv")
    test = examples(folder / "testSet.tsv")
    warnings.simplefilter("ignore", PropsageWarning)
    accuracies = []
    for seed in range(seeds):
        start = time.perf_counter()
        model = propsage.fit(
            folder / "aifb_stripped.nt.gz", labels=train, seed=seed, progress=False, epochs=sized(None, 1)
        )
        right = model.predict(at=test.select("iri"))["prediction"] == test["label"]
        accuracies.append(100 * right.sum() / len(right))
        print(f"seed {seed}: {accuracies[-1]:.2f} in {time.perf_counter() - start:.0f} s", flush=True)
    print(f"mean of {seeds}: {statistics.mean(accuracies):.2f}, on {test.height} test nodes")


if __name__ == "__main__":
    main()
