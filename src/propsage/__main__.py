"""The command's own process, which may be tuned as a library's caller's may not."""

import gc
import os
import sys

from propsage.interrupts import raise_if_interrupted, record_interrupts


def start() -> None:
    # Torch and Numba make a million lasting objects as they load. Sweeping those again and again, and once more at
    # the end, would take a third of a short command's time.
    gc.set_threshold(100_000, 20, 100)
    # By default, NumPy's threads keep a core busy for a tenth of a second after each product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    record_interrupts()
    try:
        try:
            from propsage.cli import main

            main()
        except Exception:
            raise_if_interrupted()  # a library may have turned it into an error of its own
            raise
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
