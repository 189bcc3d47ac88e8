"""The `example` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
import typer.core

from propsage.cli.options import check_paths
from propsage.cli.terminal import say


def example(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
    payments: Annotated[int, typer.Option(metavar="N", min=200, help="How many payments to make up.")] = 8000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed makes the same shop.")] = 0,
    market: Annotated[bool, typer.Option("--market", help="Write a market with products to rank instead.")] = False,
) -> None:
    """Write a small synthetic shop with fraud rings, to try propsage on."""
    from propsage.example import write_shop
    from propsage.example_market import write_market

    check_paths(folder)
    (write_market if market else write_shop)(folder, payments, seed)
    history = shlex.quote(str(folder / "history"))
    model = shlex.quote(str(folder / "model"))
    question = "--target purchases.product_id" if market else "--target payments.is_fraud --label-delay 3d"
    say([f"Wrote {folder}. Next: propsage fit {history} {question} -o {model}"])
