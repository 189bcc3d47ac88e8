"""The `propsage` command: arguments in; text and exit codes out."""

from propsage.cli.commands import app, main

__all__ = ["app", "main"]
