"""One epoch of the default network on the synthetic shop, with the kernels on the CPU and with plain torch on a GPU."""

import warnings

from harness import print_table, time_epochs

import propsage
from propsage.example import make_shop


def milliseconds(tables, device, width):
    def run(epochs):
        model = propsage.fit(tables, "payments.is_fraud", settings={"device": device, "width": width}, epochs=epochs)
        return model.report.validation.metrics["auroc"]

    return f"{1000 * time_epochs(run, 1, 6 if 'created_at' in tables['payments'] else 41)['epoch']:.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    shop = make_shop(20_000)
    modes = {"sampled": shop, "whole graph": shop | {"payments": shop["payments"].drop("created_at")}}
    rows = [
        [f"{mode}, width {width}", *(milliseconds(tables, device, width) for device in ("cpu", "cuda"))]
        for mode, tables in modes.items()
        for width in (64, 256)
    ]
    print_table(["20,000 synthetic payments", "CPU, ms", "GPU, ms"], rows)
