"""The command's own process, which may be tuned as a library's caller's may not."""

import gc


def start() -> None:
    # Torch and Numba make a million lasting objects as they load. Sweeping those again and again, and once more at
    # the end, would take a third of a short command's time.
    gc.set_threshold(100_000, 20, 100)
    from propsage.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    start()
