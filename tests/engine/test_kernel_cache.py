"""Compiled code is never older than any kernel's source."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import propsage

PACKAGE = Path(propsage.__file__).parent
OUTER = """
from propsage.kernels.inner import inner
from propsage.kernels.launch import kernel

@kernel
def outer():
    return inner()
"""
INNER = """
from propsage.kernels.launch import kernel

@kernel
def inner():
    return {}
"""
PROGRAM = "from propsage.kernels.outer import outer; print(outer(), outer.compiled().stats.cache_hits.total())"


def test_a_change_to_an_inlined_kernel_recompiles_its_caller_and_removes_the_old_code(tmp_path):
    kernels = tmp_path / "propsage" / "kernels"
    kernels.mkdir(parents=True)
    (kernels.parent / "__init__.py").touch()
    shutil.copy(PACKAGE / "kernels" / "launch.py", kernels)
    (kernels / "outer.py").write_text(OUTER)

    def answer_and_cache_hits():
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, env=environment)
        return [*map(int, printed.split())]

    (kernels / "inner.py").write_text(INNER.format(1))
    assert answer_and_cache_hits() == [1, 0]
    old_files = set(tmp_path.rglob("*.nb[ic]"))
    (kernels / "inner.py").write_text(INNER.format(2))
    assert answer_and_cache_hits() == [2, 0]
    assert answer_and_cache_hits() == [2, 1]
    new_files = set(tmp_path.rglob("*.nb[ic]"))
    assert len(new_files) == len(old_files) == 2
    assert not new_files & old_files


def test_the_checksum_covers_all_compiled_code():
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if file.parent.name == "kernels":
            for line in re.findall(r"^ *(?:from|import) propsage.*", source, re.MULTILINE):
                assert re.match(r"from propsage\.kernels\.\w+ import", line), file
        else:
            assert not re.search(r"^\s*(@kernel|(from|import) numba)", source, re.MULTILINE), file
