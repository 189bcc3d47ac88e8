"""Reading plus discovery of a large CSV file, against Polars' bare read of the same file in the same run."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import sized

from propsage.discovery import discover
from propsage.sources import read


def payments(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    seconds = 1_700_000_000 + random.integers(0, 365 * 86400, rows)
    return pl.DataFrame(
        {
            "payment_id": random.permutation(rows),
            "user_id": random.integers(0, rows // 10, rows),
            "device_id": "d" + pl.Series(random.integers(0, rows // 8, rows)).cast(pl.String),
            "created_at": pl.from_epoch(pl.Series(seconds)).dt.to_string("%Y-%m-%d %H:%M:%S"),
            "amount": random.lognormal(3, 1, rows).round(2),
            "country": pl.Series(["DE", "FR", "US", "BR", None]).gather(random.integers(0, 5, rows)),
            "is_fraud": (random.random(rows) < 0.02).astype(np.int8),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=sized(5_000_000, 2000))
    parser.add_argument("--repeats", type=int, default=sized(5, 1))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "payments.csv"
        payments(options.rows).write_csv(path)
        jobs = {"Polars read_csv": lambda: pl.read_csv(path), "read and discover": lambda: discover(read(path))}
        seconds: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(options.repeats):
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                seconds[name].append(time.perf_counter() - start)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:.0f} MB, median of {options.repeats}")
    for name, taken in seconds.items():
        print(f"{name:20}{statistics.median(taken):.2f} s")
    bare, ours = map(statistics.median, seconds.values())
    print(f"{'ratio':20}{ours / bare:.2f}")


if __name__ == "__main__":
    main()
