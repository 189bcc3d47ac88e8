"""A real server, over HTTP on loopback."""

import http.client
import json
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest
from browser import rendered
from commands import run
from numpy.testing import assert_allclose
from prometheus_client.parser import text_string_to_metric_families
from serving import Server, stored

import propsage
from propsage.errors import RequestError
from propsage.server.queues import MOST_WAITING, Worker

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.fixture(scope="module")
def server(saved, tmp_path_factory):
    with Server(shutil.copytree(saved, tmp_path_factory.mktemp("served") / "model")) as running:
        yield running


@pytest.fixture
def row(shop):
    return shop[1]["payments"].to_dicts()[0]


def test_rows_sent_one_by_one_across_a_kill_and_a_new_model_score_as_one_file(folder, shop, fit_shop):
    new = {name: shop[1][name] for name in ("users", "cards", "payments")}
    model, rows, found = propsage.load(folder), new["payments"].to_dicts(), []
    for part in (rows[:70], rows[70:]):
        with Server(folder) as server:
            assert (
                server.ask("POST", "/rows", {"rows": {name: new[name].to_dicts() for name in ("users", "cards")}})[0]
                == 200
            )
            found += [
                server.ask("POST", "/score?store=true", {"rows": {"payments": [row]}})[1]["scores"][0] for row in part
            ]
            if len(found) < len(rows):
                continue
            refitted, answers = fit_shop(seed=1), []
            first, saving = (
                server.ask("GET", "/health")[1]["model"],
                threading.Thread(target=refitted.save, args=[folder]),
            )
            saving.start()
            while not answers or (answers[-1][1]["model"] == first and len(answers) < 20_000):
                answers.append(server.ask("POST", "/score?store=true", {"rows": {"payments": rows[-1:]}}))
            assert {status for status, _ in answers} == {200}
            assert answers[-1][1]["scores"][0]["probability"] == pytest.approx(
                refitted.predict(new)["probability"][-1], abs=1e-6
            )
    wanted = model.predict(new)
    assert [list(score) for score in found] == [wanted.columns] * len(rows)
    assert [(score["payment_id"], score["prediction"]) for score in found] == wanted.drop("probability").rows()
    assert_allclose([score["probability"] for score in found], wanted["probability"], atol=1e-6)


def test_kills_under_load_lose_no_acknowledged_row_and_store_no_half_request(folder, row):
    acknowledged, numbers = set(), count()

    def write(server):
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                rows = {
                    "payments": [row | {"payment_id": f"k{number}"}],
                    "cards": [{"card_id": f"k{number}", "brand": "visa"}],
                }
                if server.ask("POST", "/rows", {"rows": rows})[0] == 200:
                    acknowledged.add(f"k{number}")

    for seed in range(3):
        with ThreadPoolExecutor(4) as pool, Server(folder) as server:
            server.ask("GET", "/health")
            list(map(pool.submit, [write] * 4, [server] * 4))
            time.sleep(0.3 + random.Random(seed).random() / 2)
    payments = {row["payment_id"] for row in stored(folder, "payments")}
    assert payments == {row["card_id"] for row in stored(folder, "cards")} >= acknowledged != set()


def test_concurrent_callers_get_the_scores_that_they_would_alone(server, saved, shop):
    rows, model = shop[1]["payments"].head(48), propsage.load(saved)
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda row: server.ask("POST", "/score", {"rows": {"payments": [row]}})[1], rows.to_dicts())
    wanted = [model.predict({"payments": rows[at]})["probability"][0] for at in range(48)]
    assert_allclose([answer["scores"][0]["probability"] for answer in found], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"amount": "lots"}, "amount", "finite number"),
        ({"amount": [1]}, "amount", "finite number"),
        ({"amount": 10**400}, "amount", "finite number"),
        ({"created_at": "2026-02-30"}, "created_at", "date or time"),
        ({"created_at": "01/02/2026"}, "created_at", "day or the month"),
        ({"is_fraud": "perhaps"}, "is_fraud", "true or false"),
        ({"user_id": {"a": 1}}, "user_id", "text or a whole number"),
        ({"payment_id": " "}, "payment_id", "cannot be empty"),
        ({"card_id": ...}, "card_id", "is missing"),
    ],
)
def test_a_wrong_value_is_named_by_row_and_field_and_nothing_is_stored(server, row, change, field, words):
    good = row | {"payment_id": "good"}
    bad = {name: value for name, value in (row | change).items() if value is not ...}
    status, answer = server.ask("POST", "/rows", {"rows": {"payments": [good, bad]}})
    assert (status, answer["table"], answer["row"], answer["field"]) == (422, "payments", 1, field)
    assert words in answer["error"]
    assert server.ask("PATCH", "/rows", {"rows": {"payments": [{"payment_id": "good", "amount": 1}]}})[0] == 404


def test_other_bad_requests(server, row):
    for method, path, body, status, words in [
        ("POST", "/score", b"{not json", 400, "line 1"),
        ("POST", "/score", b"[" * 5000, 400, "recursion"),
        ("POST", "/score", [], 422, "should be an object"),
        ("POST", "/score", {"row": {}}, 422, "Did you mean 'rows'"),
        ("POST", "/score", {"rows": {}}, 422, "nothing to score"),
        ("POST", "/score", {"rows": {"paymnts": [row]}}, 422, "Did you mean 'payments'"),
        ("POST", "/score?store=perhaps", {"rows": {"payments": [row]}}, 422, "true or false"),
        ("POST", "/rows", {"rows": {"payments": [row, row]}}, 422, "appears 2 times"),
        ("POST", "/rows", {"rows": {"payments": [{}] * 10_001}}, 413, "10,000"),
        ("PATCH", "/rows", {"rows": {"payments": [{"payment_id": "p1", "is_fruad": 1}]}}, 422, "'is_fraud'"),
        ("POST", "/explain", {"key": "nobody"}, 422, "remembers no row"),
    ]:
        found, answer = server.ask(method, path, body)
        assert (found, words in answer["error"]) == (status, True), answer
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:  # refused before any is sent
        connection.request(
            "POST", "/rows", headers={"Content-Type": "application/json", "Content-Length": str(9 << 20)}
        )
        assert connection.getresponse().status == 413


def test_a_full_queue_refuses_at_once():
    worker = Worker("test")
    worker.waiting = MOST_WAITING - 1
    with worker.admit(1), pytest.raises(RequestError) as refusal, worker.admit(1):
        pass
    assert (refusal.value.status, worker.waiting) == (429, MOST_WAITING - 1)


def test_a_web_page_can_neither_read_nor_write(server, row):
    body = {"rows": {"payments": [row]}}
    assert server.ask("GET", "/metrics", Host="rebound.example")[0] == 403
    assert server.ask("POST", "/rows", body, Origin="http://site.example")[0] == 403
    assert server.ask("POST", "/rows", body, Content_Type="text/plain")[0] == 415
    assert server.ask("POST", "/score", body, Origin=server.url)[0] == 200


def test_another_address_needs_a_token(saved):
    result = run("serve", saved, "--host", "0.0.0.0")
    assert (result.status, "needs a token" in result.error) == (2, True)


def test_with_a_token_and_a_full_disk_writes_are_refused_scores_go_on_and_the_log_says_nothing(folder, row):
    token, body = "a token of some length", {"rows": {"payments": [row | {"card_id": "4111 1111"}]}}
    with Server(folder, PROPSAGE_TOKEN=token) as server:
        assert [server.ask("POST", "/score", body, Authorization=given)[0] for given in ("", f"Bearer {token}x")] == [
            401,
            401,
        ]
        assert server.ask("GET", "/health")[0] == 200

        def ask(path, body):
            return server.ask("POST", path, body, Authorization=f"Bearer {token}")

        wanted, limits = ask("/score", body), resource.getrlimit(resource.RLIMIT_FSIZE)
        earlier = {
            "rows": {"payments": [row | {"payment_id": "e", "card_id": "4111 1111", "created_at": "2026-03-01"}]}
        }
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        assert (ask("/rows", earlier)[0], ask("/score", body)) == (507, wanted)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        assert ask("/rows", earlier)[0] == 200
        assert ask("/score", body) != wanted
        assert server.kill() == ""


def test_drift_shows_beside_the_training_figures(folder, row):
    strangers = [row | {"payment_id": at, "device_id": f"new{at}", "user_id": "u1", "amount": 1e6} for at in range(20)]
    with Server(folder) as server:
        server.ask("POST", "/score", {"rows": {"payments": strangers}})
        families = text_string_to_metric_families(server.ask("GET", "/metrics")[1])
        server.process.terminate()
        assert (server.process.wait(), folder.with_name("model.store-wal").exists()) == (0, False)
    found = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert found["propsage_score_count",] == found["propsage_unknown_keys_total", "device_id"] == 20
    assert (
        found["propsage_unknown_keys_share", "device_id"]
        == 1
        > found["propsage_training_unknown_keys_share", "device_id"]
        > 0
    )
    assert found["propsage_score_drift",] > 1
    assert (found["propsage_drift_alarm", "payments.amount"], found["propsage_drift_alarm", "payments.card_id"]) == (
        1,
        0,
    )
    assert found["propsage_request_seconds_count", "/score", "200"] == 1


def test_a_score_comes_with_reasons_if_the_address_or_the_body_asks(server, saved, row):
    body = {"rows": {"payments": [row]}}
    (wanted,) = propsage.load(saved).predict(body["rows"], reasons=2).to_dicts()
    for address, more in [("/score?reasons=2", {}), ("/score", {"reasons": 2})]:
        assert server.ask("POST", address, body | more)[1]["scores"] == [pytest.approx(wanted, abs=1e-5)]
    status, refusal = server.ask("POST", "/score?reasons=-1", body)
    assert (status, refusal["error"]) == (422, "reasons should be a whole number from 0 to 500.")


def test_explain_gives_the_score_and_its_reasons(server, saved, shop, row):
    answer = server.ask("POST", "/explain", {"key": row["payment_id"], "rows": {"payments": [row]}})[1]
    wanted = propsage.load(saved).explain(row["payment_id"], {"payments": [row]})
    assert answer["score"] == pytest.approx(wanted.score)
    assert [factor["text"] for factor in answer["factors"]] == [factor.text for factor in wanted.factors]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_api_page_shows_the_models_schema_with_nothing_from_elsewhere(server):
    assert "//" not in server.ask("GET", "/docs")[1]
    assert "device_id" in json.dumps(server.ask("GET", "/openapi.json")[1]["paths"]["/score"])
    page = rendered(f"{server.url}/docs")
    assert "Scores payments.is_fraud." in page
    assert "Delete rows by key" in page


def test_schemathesis_finds_no_server_error_and_no_answer_that_the_document_lacks(folder, tmp_path):
    options = (
        "--checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
        "negative_data_rejection --max-examples 25 --seed 1 --generation-database none --phases coverage,fuzzing"
    )
    with Server(folder) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr + server.kill()
    with closing(sqlite3.connect(f"{folder}.store")) as connection:  # some were stored, though it deletes them again
        assert connection.execute("SELECT count(*) FROM log WHERE name = 'payments' AND length(content)").fetchone()[0]


def test_rules_are_refused_by_a_fit_that_is_for_serving(shop, tmp_path):
    shop[0]["payments"].write_csv(tmp_path / "payments.csv")
    (tmp_path / "rules.pl").write_text("large(P) :- payments_amount(P, A), A > 500.")
    data = tmp_path / "payments.csv", tmp_path / "rules.pl"
    result = run("fit", *data, "--target", "payments.is_fraud", "--for-serving", "-o", tmp_path / "model")
    assert (result.status, "grounded over the whole history" in " ".join(result.error.split())) == (2, True)
    assert not (tmp_path / "model").exists()
