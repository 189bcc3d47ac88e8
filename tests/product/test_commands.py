"""The command line, and the model folder."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from commands import run
from sklearn.metrics import roc_auc_score

import propsage

FIT = ["--target", "payments.is_fraud", "--epochs", "1", "--set", "width=16"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run("example", folder, "--payments", 600).status == 0
    assert run("fit", folder / "history", *FIT, "-o", folder / "model").status == 0
    return folder


@pytest.fixture
def here(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_commands_in_turn(here):
    assert "devices" in run("inspect", "history", "-o", "schema.yaml").out
    fitted = run("fit", "history", *FIT, "--schema", "schema.yaml", "--ignore", "users.age", "-o", "model")
    for part in ("AUROC", "baseline", "Warnings:", "Next: propsage predict model"):
        assert part in fitted.out
    assert "--label-delay" in fitted.error
    assert propsage.load("model").schema.tables["users"].columns["age"] == "ignore"
    assert "Wrote 120 scores" in run("predict", "model", "new", "-o", "scores.csv").out
    assert pl.read_csv("scores.csv")["payment_id"].equals(pl.read_csv("new/payments.csv")["payment_id"])
    assert run("embed", "model", "new", "-o", "vectors.parquet").status == 0
    assert pl.read_parquet("vectors.parquet").shape == (120, 17)
    held = json.loads(run("evaluate", "model", "new", "--labels", "truth.csv", "--json").out)
    assert (held["rows"], held["in_sample"]) == (120, 0)
    assert "in-sample" in run("evaluate", "model", "history").out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit histroy --target payments.is_fraud -o m", "history"),
        ("fit history --target payments.is_frad -o m", "Did you mean 'is_fraud'?"),
        ("fit history --target paymnts.is_fraud -o m", "Did you mean 'payments'?"),
        ("fit history --target payments.is_fraud --ignore users.aeg -o m", "Did you mean 'age'?"),
        ("fit history --target payments.is_fraud --set widht=8 -o m", "Did you mean 'width'?"),
        ("fit history --target payments.is_fraud --set width=0 -o m", "width cannot be '0'"),
        ("fit history --target payments.is_fraud --set width -o m", "NAME=VALUE"),
        ("fit history --target payments.is_fraud --set encoder=rgnc -o m", "'rgcn'"),
        ("fit history --target payments.is_fraud --set nested=true --set partitions=4,6 -o m", "multiple"),
        ("fit history --target payments.is_fraud --set mode=whole -o m", "own past"),
        ("fit history --target payments.is_fraud --preset hetsag -o m", "Did you mean 'hetsage'?"),
        ("fit history --target payments.is_fraud --label-delay soon -o m", "soon"),
        ("fit history --target payments.is_fraud --label-delay 999d -o m", "could still change"),
        ("fit history --target payments.is_fraud --label-time create_at -o m", "Did you mean 'created_at'?"),
        ("fit history --target payments.is_fraud --epochs 0 -o m", "--epochs"),
        ("fit history --target users.country --label-delay 1d -o m", "--time"),
        ("fit history --target payments.created_at -o m", "payments.created_at"),
        ("fit history -o m", "--target"),
        ("fit new --target payments.amount -o history", "not a propsage model"),
        ("fit history --target payments.is_fraud -o truth.csv/m", "cannot be written"),
        ("predict modle new -o s.csv", "Did you mean 'model'?"),
        ("predict history new -o s.csv", "not a whole propsage model"),
        ("predict model new/users.csv -o s.csv", "no table 'payments'"),
        ("predict model new -o nowhere/s.csv", "nowhere"),
        ("predict model new/payments.csv -o new/payments.csv", "one of the inputs"),
        ("predict model --at new/users.csv -o s.csv", "users.csv lacks the key column 'payment_id'"),
        ("evaluate model new", "no payments.is_fraud"),
        ("example . --seed 5", "already exists"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message_and_writes_nothing(here, command, words):
    before = contents(here)
    result = run(*command.split())
    assert (result.status, result.error.count("Error: ")) == (2, 1)
    assert words in result.error.splitlines()[-1]
    assert contents(here) == before


def test_one_class_only_is_a_clear_error(here):
    pl.read_csv("history/payments.csv").with_columns(is_fraud=0).write_csv("history/payments.csv")
    result = run("fit", "history", *FIT, "-o", "m")
    assert result.status == 2
    assert "payments.is_fraud has only one class, '0'," in result.error


def test_any_file_of_a_model_that_is_cut_changed_or_lost_is_named(here):
    files = [
        path
        for path in Path("model").rglob("*.*")
        if path.suffix != ".html" and path.is_file() and path.name != ".lock"
    ]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".npy", ".arrow"}
    for path in files:
        whole = path.read_bytes()
        for damaged in (whole[: len(whole) // 2], whole[:-1] + bytes([whole[-1] ^ 1]), None):
            path.write_bytes(damaged) if damaged else path.unlink()
            with pytest.raises(propsage.ModelError, match=path.name):
                propsage.load("model")
        path.write_bytes(whole)


def test_a_newer_format_is_refused(here):
    Path("model/propsage.json").write_text('{"format": 99}')
    result = run("predict", "model", "new", "-o", "s.csv")
    assert result.status == 2
    assert "format 99" in result.error


def test_ctrl_c_leaves_the_old_model_whole(here):
    before = contents(here)
    command = [sys.executable, "-m", "propsage", "fit", "history", *FIT, "--epochs", "99999", "-o", "model"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        line = next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert "validation AUROC" in line
    assert line.endswith(" left\n")
    assert process.returncode == 130
    assert contents(here) == before


# Interrupts the command inside a finaliser, where Python discards the KeyboardInterrupt, just as a function is called.
DISCARDED = """
import pkgutil, signal, sys
from propsage.__main__ import start

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

place, name = sys.argv.pop(1).split()
owner = pkgutil.resolve_name(place)
function = getattr(owner, name)
setattr(owner, name, lambda *arguments, **options: (Finalised(), function)[1](*arguments, **options))
signal.signal(signal.SIGINT, signal.default_int_handler)
start()
"""


@pytest.mark.parametrize(
    ("moment", "command"),
    [
        ("propsage.api.problems from_tables", ["fit", "history", *FIT, "--seed", "1", "-o", "model"]),
        ("propsage.bundle.committing _seal", ["fit", "history", *FIT, "--seed", "1", "-o", "model"]),
        ("propsage.api.model:Model write", ["predict", "model", "new", "-o", "truth.csv"]),
    ],
)
def test_ctrl_c_that_a_library_discards_still_stops_the_command(here, moment, command):
    before = contents(here)
    result = subprocess.run([sys.executable, "-c", DISCARDED, moment, *command], capture_output=True, text=True)
    assert result.returncode == 130, result.stderr
    assert "Traceback" not in result.stderr
    assert contents(here) == before


def test_refitting_keeps_the_users_own_files_in_the_folder(here):
    Path("model/notes.txt").write_text("mine")
    assert run("fit", "history", *FIT, "-o", "model").status == 0
    assert Path("model/notes.txt").read_text() == "mine"
    assert not list(here.glob(".model*"))


def test_users_text_stays_text_in_the_page(here):
    pl.read_csv("history/users.csv").with_columns(pl.lit(1).alias("<script>x</script>")).write_csv("history/users.csv")
    assert run("fit", "history", *FIT, "-o", "model").status == 0
    page = Path("model/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_help_and_inspect_do_not_import_torch_or_numba(here):
    code = (
        "import sys, propsage.cli; propsage.inspect('history'); sys.exit(len({'torch', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_real_card_payments(real_data, tmp_path):
    task = real_data / "tasks" / "cloudwalk"
    assert run("fit", task / "history", "--target", "transactions.has_cbk", "-o", tmp_path / "model").status == 0
    assert run("predict", tmp_path / "model", task / "new", "-o", tmp_path / "scores.csv").status == 0
    both = pl.read_csv(tmp_path / "scores.csv").join(pl.read_csv(task / "truth.csv"), "transaction_id")
    assert both.height == 800
    assert roc_auc_score(both["has_cbk"], both["probability"]) > 0.85
