import os
import subprocess
import tempfile

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"""


def rendered(address):
    """The page as Chromium has it once its scripts have run."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *FLAGS.split(), *as_root, f"--user-data-dir={profile}", address]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
