"""Ctrl-C that cannot be lost.

Python raises `KeyboardInterrupt` in whatever code is running, and a finaliser or a callback from native code discards
it. So the command's own process also records the signal, and looks at that record between steps and before it
replaces anything.
"""

import signal
import sys
from typing import Any

_interrupted = False


def record_interrupts() -> None:
    """Start recording, unless this process was told to ignore the signal. It is not for a library's caller."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _on_signal)
        sys.unraisablehook = _report_discarded


def raise_if_interrupted() -> None:
    if _interrupted:
        raise KeyboardInterrupt


def _on_signal(*_: object) -> None:
    global _interrupted
    _interrupted = True
    raise KeyboardInterrupt


def _report_discarded(unraisable: Any) -> None:
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
