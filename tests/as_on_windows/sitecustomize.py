"""With this folder in PYTHONPATH, a process on Linux keeps Windows' rule about files that are in use.

A file that the process has mapped or open cannot be renamed, replaced or removed, nor can a folder that holds one.
"""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path


def files_in_use():
    lines = Path("/proc/self/maps").read_text().splitlines()
    files = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            if descriptor.is_file():
                files.add(descriptor.readlink())
    return {file for file in files if file.name != ".lock"}  # filelock has other code for Windows


def refuse_files_in_use(event, arguments):
    if event == "os.rename":  # and os.replace
        places = [(arguments[0], arguments[2]), (arguments[1], arguments[3])]
    elif event in ("os.remove", "os.rmdir"):
        places = [arguments]
    else:
        return
    for name, folder in places:
        path = Path("" if folder == -1 else f"/proc/self/fd/{folder}", os.fsdecode(name)).resolve()
        if any(file.is_relative_to(path) for file in files_in_use()):
            raise PermissionError(errno.EACCES, "The file is in use", str(path))


if __name__ == "sitecustomize":  # and not when pytest imports this file to look for doctests
    sys.addaudithook(refuse_files_in_use)
