"""The default on synthetic shops of two sizes, where most payments share one placeholder device.

Gives the time and memory of `fit --epochs 1`, and how long Python takes to score one new row and ten thousand.
"""

import statistics
import sys
import time

import polars as pl
from harness import finish, in_new_process, print_table


def measure(payments):
    import propsage
    from propsage.example import make_shop

    tables = make_shop(payments + 10_000)
    rows = tables["payments"].with_columns(
        device_id=pl.when(pl.col("amount") > 120).then("device_id").otherwise(pl.lit("unknown"))
    )
    old, new, start = tables | {"payments": rows.head(payments)}, rows.tail(10_000), time.perf_counter()
    model = propsage.fit(old, "payments.is_fraud", label_delay="3d", epochs=1)
    fit = time.perf_counter() - start

    def seconds(rows):
        start = time.perf_counter()
        model.predict({"payments": rows})
        return time.perf_counter() - start

    one = statistics.median(seconds(new[row]) for row in range(100))
    return {"fit": fit, "one": 1000 * one, "many": seconds(new), "weights": model.report.parameters}


if __name__ == "__main__":
    if sys.argv[1:]:
        finish(measure(int(sys.argv[1])))
    else:
        runs = {size: in_new_process([sys.executable, __file__, size]) for size in (50_000, 500_000)}
        print_table(
            ["Payments", "Fit, s", "Peak, MB", "Weights", "One row, ms", "10,000 rows, s"],
            [
                [
                    f"{size:,}",
                    f"{run['fit']:.0f}",
                    f"{run['peak_mb']:.0f}",
                    f"{run['weights']:,}",
                    f"{run['one']:.1f}",
                    f"{run['many']:.1f}",
                ]
                for size, run in runs.items()
            ],
        )
