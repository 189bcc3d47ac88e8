"""A folder is replaced whole or not at all, whenever the writer dies and whoever is reading."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import stat
import sys
from pathlib import Path

import pytest

import propsage
from propsage.bundle.committing import commit, read_committed, sweep

NAMES = "model.json", "report.json", "graph/table.npy", "logic/rules.json"
USERS_FILES = "notes.txt", "graph/picture.png", "logic/draft.pl"
CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}  # Python's audit events


def files_of(version):
    return {name: f"{name} of {version}".encode() for name in NAMES}


def save(folder, version):
    def write(draft):
        for name, content in files_of(version).items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(content)

    commit(folder, write)


def read(folder):
    return read_committed(
        folder, lambda manifest: {name: manifest.path(name).read_bytes() for name in manifest.checksums}
    )


def add_users_files(folder):
    for name in USERS_FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def listing(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.name for path in files if path.name not in (".lock", "propsage.json", "report.html"))


def save_and_die(folder, step):
    steps = itertools.count()

    def die(event, arguments):
        only_reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in CHANGES and not only_reads and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die)
    save(folder, "new")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("before", ["nothing", "format 1", "format 2"])
def test_a_kill_at_any_step_leaves_a_whole_folder_that_a_sweep_tidies(before, format_1, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # it is slow, and matters only if the machine dies
    original = tmp_path / "original"
    if before == "format 1":
        shutil.copytree(format_1 / "rules" / "model", original)
    elif before == "format 2":
        save(original, "old")
    old = None
    if original.exists():
        add_users_files(original)
        old = read(original)
    outcomes = []
    for step in itertools.count():
        folder = tmp_path / str(step)
        if old:
            shutil.copytree(original, folder)
        writer = multiprocessing.get_context("fork").Process(target=save_and_die, args=(folder, step))
        writer.start()
        writer.join()
        assert writer.exitcode in (0, -signal.SIGKILL)
        content = read(folder) if (folder / "propsage.json").exists() else None
        assert content in (old, files_of("new"))
        outcomes.append(content != old)
        assert sweep(folder)
        if content:
            assert read(folder) == content
            assert (folder / "model.json").read_bytes() == content["model.json"]
        wanted = [Path(name).name for name in [*(content or ()), *(USERS_FILES if old else ())]]
        # These two of format 1 are replaced by any real model, and the small one here has neither.
        kept = ["trees.json", "weights.safetensors"] if before == "format 1" and content != old else []
        assert listing(folder) == sorted(wanted + kept)
        save(folder, "newer")
        assert read(folder) == files_of("newer")
        if writer.exitcode == 0:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) >= 3


def test_saving_over_format_1_keeps_the_users_files_and_none_of_the_old_arrays(format_1, tmp_path):
    folder = shutil.copytree(format_1 / "dated" / "model", tmp_path / "model")
    add_users_files(folder)
    model = propsage.load(folder)
    for _ in range(2):
        model.save(folder)
        left = [*folder.glob("graph/*"), *folder.glob("logic/*"), folder / "notes.txt"]
        assert {path.relative_to(folder).as_posix(): path.read_text() for path in left} == dict.fromkeys(
            USERS_FILES, "mine"
        )
        assert propsage.load(folder).report == model.report
    assert len(list(folder.glob("data-*"))) == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("meanwhile", ["a save", "the end of a save"])
def test_a_reader_that_races_a_save_gets_one_whole_version(tmp_path, monkeypatch, name, meanwhile):
    folder = tmp_path / "model"
    save(folder, "old")
    if meanwhile == "a save":
        pending = [lambda: save(folder, "new")]
    else:
        with monkeypatch.context() as patch:
            patch.setattr("propsage.bundle.committing._sweep", lambda folder: False)
            save(folder, "new")
        pending = [lambda: sweep(folder)]

    def read_slowly(manifest):
        content = {}
        for each in NAMES:
            path = manifest.path(each)
            if each == name and pending:
                pending.pop()()
            content[each] = path.read_bytes()
        return content

    assert read_committed(folder, read_slowly) == files_of("new")


@pytest.mark.parametrize("failing", ["folders", "files"])
def test_only_a_file_that_cannot_be_synced_fails_a_save(tmp_path, monkeypatch, failing):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) == (failing == "folders"):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    folder = tmp_path / "model"
    save(folder, "old")
    monkeypatch.setattr(os, "fsync", fsync)
    if failing == "folders":
        save(folder, "new")
    else:
        with pytest.raises(propsage.ModelError, match="unchanged"):
            save(folder, "new")
    assert read(folder) == files_of("new" if failing == "folders" else "old")
    assert len(list(folder.glob("data-*"))) == 1


def test_a_save_waits_for_a_reader_that_has_a_file_open_on_windows(tmp_path, monkeypatch):
    replace = os.replace
    refused = set()

    def refuse_once(source, target):
        if target not in refused:
            refused.add(target)
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    folder = tmp_path / "model"
    save(folder, "old")
    monkeypatch.setattr(os, "replace", refuse_once)
    save(folder, "new")
    assert (folder / "model.json").read_bytes() == files_of("new")["model.json"]
