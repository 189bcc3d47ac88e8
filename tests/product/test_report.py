"""What a fit says, and the report that a reviewer signs."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import polars as pl
import pytest
from commands import run

import propsage
from propsage.api.provenance import fingerprint, spell_call
from propsage.cli.terminal import command_as_typed
from propsage.report import charts
from propsage.report.page import render_page

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = ["--set", "width=8", "--set", "max_epochs=3", "--set", "audit=false"]


@pytest.fixture(scope="module")
def fitted(shop, tmp_path_factory):
    """What the command printed, and the model's folder."""
    folder = tmp_path_factory.mktemp("report")
    for name, frame in shop[0].items():
        frame.write_csv(folder / f"{name}.csv")
    tables = sorted(folder.glob("*.csv"))
    return run(
        "fit", *tables, "--target", "payments.is_fraud", "--seed", 7, *QUICK, "-o", folder / "model"
    ), folder / "model"


def test_the_report_says_how_the_model_was_made_and_from_which_rows(fitted, shop):
    report = propsage.load(fitted[1]).report
    made = report.provenance
    assert (made.version, made.seed, made.rows["payments"]) == (version("propsage"), 7, 560)
    assert abs(datetime.now(UTC) - datetime.strptime(made.date, "%Y-%m-%d %H:%M UTC").replace(tzinfo=UTC)).days < 1
    assert re.fullmatch(r"propsage fit .* --target payments\.is_fraud --seed 7 .*model'?", made.command)
    training = shop[0]["payments"].head(report.training_rows)
    assert report.parts["training"].positives == training["is_fraud"].sum()
    assert report.parts["training"].period == tuple(map(str, training["created_at"].gather([0, -1])))
    page = (fitted[1] / "report.html").read_text()
    order = ["Will the figure hold?", "--label-delay", "Results", "Confusion matrix", "(in use)", "Gains", "--seed 7"]
    assert [page.index(text) for text in order] == sorted(page.index(text) for text in order)
    assert made.fingerprint in page


def test_a_fit_speaks_plainly(fitted):
    result = fitted[0]
    assert not re.search(
        r"Epoch \d+ of|\b1 \w+s\b (have|are)|network 1 of 1|cutoff|is the key", result.error + result.out
    )
    assert "  payments: key payment_id; time created_at; links " in result.out
    assert re.search(r"Trained on 448 rows \(\d+ yes\), from 2026-01-01 .*\nValidated on 112 rows", result.out)


def test_a_labels_file_is_not_called_examples(shop):
    labels = shop[0]["payments"].select("user_id", date="created_at", label="is_fraud")
    report = propsage.fit(shop[0], labels=labels, ignore="payments.is_fraud", epochs=1, settings={"width": 8}).report
    assert report.target == "label for each user_id and date"
    assert not [note for note in report.notes if "examples." in note.place]
    assert report.provenance.command.startswith("propsage.fit(data={'payments': <DataFrame>,")
    assert report.provenance.rows["(labels)"] == 560


def test_no_password_reaches_the_command(monkeypatch):
    url = "postgresql://ana:s3cret@db/shop?sslpassword=s3cret"
    monkeypatch.setattr("sys.argv", ["propsage", "fit", url, f"--labels={url}&table=l", "--query", "PREDICT a = 'b'"])
    typed = command_as_typed()
    called = spell_call(propsage.load, {"path": [url, {"payments": url}]})
    assert "s3cret" not in typed + called
    assert typed.count("ana:***@db") == called.count("ana:***@db") == 2


def test_the_fingerprint_follows_every_value_and_not_the_order():
    frame = pl.DataFrame(
        {
            "id": ["a", "b", None],
            "n": [1, 2, 3],
            "x": [0.0, None, 2.5],
            "tags": [["p", "q"], [], None],
            "raw": [b"1", b"2", b""],
        }
    )
    changes = [
        {"id": ["a", "b", ""]},
        {"n": [2, 1, 3]},
        {"x": [0.0, 0.0, 2.5]},
        {"tags": [["q", "p"], [], None]},
        {"tags": [["p"], ["q"], None]},
        {"raw": [b"1", b"3", b""]},
    ]
    others = [frame.with_columns(pl.DataFrame(change)) for change in changes] + [
        frame.rename({"n": "m"}),
        frame.head(2),
    ]
    assert len({fingerprint({"t": one}) for one in (frame, *others)}) == 1 + len(others)
    assert fingerprint({"t": frame.reverse().select(frame.columns[::-1])}) == fingerprint({"t": frame})


def test_a_network_with_no_share_is_not_charted_and_axes_cover_their_lines(fitted):
    model = propsage.load(fitted[1])
    for share, titles in [(0.5, ["Learning"]), (1, [])]:
        report = replace(model.report, trees=replace(model.report.trees, share=share))
        drawn = list(charts.charts_of(report))
        assert [chart.title for chart in drawn] == ["Gains", "Precision and recall", "Calibration", *titles]
        assert render_page(report, model.schema).count("<svg") == len(drawn)
        for chart in drawn:
            assert min(len(chart.x_ticks), len(chart.y_ticks)) >= 3
            points = [point for line in chart.lines for point in line.points]
            assert all(charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM for x, y in points)
