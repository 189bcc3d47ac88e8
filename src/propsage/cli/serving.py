"""The `serve` command."""

import os
from pathlib import Path
from typing import Annotated

import typer
import typer.core

from propsage.cli.options import ModelPath, check_paths
from propsage.errors import SettingError


def serve(
    model: ModelPath,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where rows are kept. [default: MODEL.store]")
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the token, if PROPSAGE_TOKEN does not.")
    ] = None,
) -> None:
    """Score and store rows over HTTP."""
    check_paths(token_file)
    try:
        token = token_file.read_text(encoding="utf-8") if token_file else os.environ.get("PROPSAGE_TOKEN") or None
    except (OSError, UnicodeError) as error:
        raise SettingError(f"{token_file} cannot be read: {getattr(error, 'strerror', 'it is not text')}.") from None
    from propsage.server import serve

    serve(model, store, host, port, token and token.strip())
