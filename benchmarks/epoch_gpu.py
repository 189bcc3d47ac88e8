"""One epoch of the default network on the synthetic shop, with the kernels on the CPU and with plain torch on a GPU."""

import sys
import warnings

from harness import print_table, time_epochs

import propsage
from propsage.example import make_shop

# Payments, whether they have times, the width, and the batch size.
CASES = [(10_000, True, 64, 128), (10_000, True, 256, 1024), (20_000, False, 64, 0), (20_000, False, 256, 0)]


def milliseconds(payments, dated, width, batch, device):
    tables = make_shop(payments)
    tables["payments"] = tables["payments"].drop([] if dated else "created_at")

    def run(epochs):
        settings = {"device": device, "width": width, "batch_size": batch or 1}
        model = propsage.fit(tables, "payments.is_fraud", settings=settings, epochs=epochs)
        return model.report.validation.metrics["auroc"]

    found = time_epochs(run, 1, 4 if dated else 21)
    print(payments, dated, width, device, found, file=sys.stderr, flush=True)
    return f"{1000 * found['epoch']:.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    rows = [
        [
            f"{case[0]:,} payments, {f'batches of {case[3]}' if case[1] else 'whole graph'}, width {case[2]}",
            *(milliseconds(*case, device) for device in ("cpu", "cuda")),
        ]
        for case in CASES
    ]
    print_table(["An epoch on synthetic payments", "CPU, ms", "GPU, ms"], rows)
