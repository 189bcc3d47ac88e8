"""Accuracy on AIFB, read from its N-Triples file, with the RGCN paper's split and default settings.

The folder `aifb` under PROPSAGE_DATA holds aifb_stripped.nt.gz, trainingSet.tsv and testSet.tsv.
"""

import argparse
import os
import statistics
import time
import warnings
from pathlib import Path

import polars as pl

import propsage
from propsage.errors import PropsageWarning


def examples(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t").select(iri="person", label="label_affiliation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    if "PROPSAGE_DATA" not in os.environ:
        parser.error("set PROPSAGE_DATA to the folder that holds aifb/")
    folder = Path(os.environ["PROPSAGE_DATA"]) / "aifb"
    train = examples(folder / "trainingSet.tsv")
    test = examples(folder / "testSet.tsv")
    warnings.simplefilter("ignore", PropsageWarning)
    accuracies = []
    for seed in range(seeds):
        start = time.perf_counter()
        model = propsage.fit(folder / "aifb_stripped.nt.gz", labels=train, seed=seed, progress=False)
        right = model.predict(at=test.select("iri"))["prediction"] == test["label"]
        accuracies.append(100 * right.sum() / len(right))
        print(f"seed {seed}: {accuracies[-1]:.2f} in {time.perf_counter() - start:.0f} s", flush=True)
    print(f"mean of {seeds}: {statistics.mean(accuracies):.2f}, on {test.height} test nodes")


if __name__ == "__main__":
    main()
