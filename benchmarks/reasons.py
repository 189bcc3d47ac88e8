"""What reasons cost beside plain scores, and whether the drift checks stay quiet on real later rows.

python benchmarks/reasons.py [TASK]...

A task may end in `/PRESET`. Models are fitted once, and kept in benchmarks/runs/models.
"""

import statistics
import sys
import time
import warnings

import polars as pl
from accuracy import arguments
from harness import RUNS, print_table, sized

import propsage

TASKS = ["cloudwalk+labels", "reviews", "ffsd", "flights", "acm", "cloudwalk+labels/hetsage", "acm/propinit"]


def fitted(task):
    """The model, and the arguments that score its later rows."""
    name, _, preset = task.partition("/")
    fitting, testing = arguments(name, seed=0)
    folder = RUNS / "models" / task.replace("/", " ")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        propsage.fit(**fitting, preset=preset or None).save(folder)
    if "data" in testing:
        return propsage.load(folder), {"data": testing["data"]}
    return propsage.load(folder), {"at": pl.read_parquet(testing["labels"]).drop("label")}


def seconds(model, asked, reasons):
    start = time.process_time()
    model.predict(**asked, reasons=reasons, notes=[])
    return time.process_time() - start


def measure(task):
    model, asked = fitted(task)
    notes = []
    rows = len(model.predict(**asked, reasons=3, notes=notes))
    turns = [(seconds(model, asked, 0), seconds(model, asked, 3)) for _ in range(sized(3, 1))]
    plain, explained = map(statistics.median, zip(*turns, strict=True))
    alarms = ", ".join(note.place for note in notes if note.text.startswith("drift")) or "none"
    return [
        task,
        f"{rows:,}",
        f"{plain:.2f}",
        f"{explained:.2f}",
        f"{explained / plain:.1f}",
        alarms if "data" in asked else "",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    header = ["Task", "Rows", "predict, CPU s", "With 3 reasons", "Ratio", "Drift alarms"]
    print_table(header, map(measure, sys.argv[1:] or sized(TASKS, ["cloudwalk+labels"])))
