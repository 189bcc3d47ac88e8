"""One epoch of the default network on the synthetic shop, with the kernels on the CPU and with plain torch on a GPU."""

import sys
import warnings

import torch
from harness import print_table, sized, skip, time_epochs

import propsage
from propsage.example import make_shop

# Payments, whether they have times, the width, and the batch size.
CASES = [(10_000, True, 64, 128), (10_000, True, 256, 1024), (20_000, False, 64, 0), (20_000, False, 256, 0)]
TINY_CASES = [(300, True, 8, 128)]


def milliseconds(payments, dated, width, batch, device):
    tables = make_shop(payments)
    tables["payments"] = tables["payments"].drop([] if dated else "created_at")

    def run(epochs):
        settings = {"device": device, "width": width, "batch_size": batch or 1}
        model = propsage.fit(tables, "payments.is_fraud", settings=settings, epochs=epochs)
        return model.report.validation.metrics["auroc"]

    timing = time_epochs(run, 1, sized(4 if dated else 21, 2))
    print(payments, dated, width, device, timing, file=sys.stderr, flush=True)
    return f"{1000 * timing['epoch']:.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    if not torch.cuda.is_available():
        skip("the GPU", "torch finds none")
    rows = []
    for case in sized(CASES, TINY_CASES):
        payments, dated, width, batch = case
        title = f"{payments:,} payments, {f'batches of {batch}' if dated else 'whole graph'}, width {width}"
        on_cpu = milliseconds(*case, "cpu")
        rows.append([title, on_cpu, milliseconds(*case, "cuda") if torch.cuda.is_available() else ""])
    print_table(["An epoch on synthetic payments", "CPU, ms", "GPU, ms"], rows)
