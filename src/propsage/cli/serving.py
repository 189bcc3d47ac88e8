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
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on. 0 takes any free one.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any address but loopback needs a token.")
    ] = "127.0.0.1",
    store: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|URL",
            envvar="PROPSAGE_STORE",
            help="Where rows are kept. Servers can share a postgresql:// URL. [default: MODEL.store]",
        ),
    ] = None,
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="Answer from this many processes.")] = 1,
    when_down: Annotated[
        str, typer.Option(metavar="stale|refuse", help="What scores do while PostgreSQL cannot be reached.")
    ] = "stale",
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

    serve(model, store, host, port, token and token.strip(), workers=workers, when_down=when_down)  # type: ignore[arg-type]
