"""Models of logic programs: the commands, new facts, and the promises."""

import json
import subprocess
import sys
import zlib

import numpy as np
import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

RULES = r"""
:- modeh(1,good(+train)). :- modeb(1,sound(+train)). :- modeb(*,has(+train,-car)). :- modeb(*,loose(+train,-car)).
:- modeb(1,load(+car,-kilos)). :- modeb(*,route(+train,-towns)).
sound(T) :- \+ ( has(T,C), broken(C) ).
loose(T,C) :- has(T,C), \+ broken(C).
"""
SMALL = {"width": 16, "learning_rate": 0.02}


def trains(numbers):
    """A train is good unless a car is broken, which only the rules can see."""
    return "".join(
        f"has(t{n},a{n}). has(t{n},b{n}). load(a{n},{n % 7}.5). route(t{n},[x{n % 3},y]).\n"
        + f"broken(b{n}).\n" * (n % 2)
        for n in numbers
    )


def atoms(numbers):
    return [f"good(t{n})" for n in numbers]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trains")
    (folder / "rules.pl").write_text(RULES)
    (folder / "bk.b").write_text(":- [rules].\n" + trains(range(42)))
    (folder / "yes.txt").write_text("".join(f"{atom}.\n" for atom in atoms(range(0, 40, 2))))
    (folder / "no.txt").write_text("".join(f"{atom}.\n" for atom in atoms(range(1, 40, 2))))
    options = "--pos", folder / "yes.txt", "--neg", folder / "no.txt", "--epochs", 60, "--set", "partitions=1"
    assert run("fit", folder / "bk.b", *options, "--set", "labels=false", "-o", folder / "model").status == 0
    for name in ("rules.pl", "bk.b"):
        (folder / name).unlink()
    (folder / "new.pl").write_text(trains(range(100, 110)))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return propsage.load(folder / "model")


def test_remembered_rules_classify_new_facts_in_the_order_asked(folder, model, tmp_path):
    asked = atoms([103, 100, 109, 100, 104])
    (tmp_path / "at.txt").write_text("".join(f"{atom} .\n" for atom in asked))
    done = run("predict", folder / "model", folder / "new.pl", "--at", tmp_path / "at.txt", "-o", tmp_path / "out.csv")
    assert done.status == 0
    scores = pl.read_csv(tmp_path / "out.csv")
    assert scores.columns == ["example", "prediction", "probability"]
    assert scores["example"].to_list() == asked
    assert (scores["probability"] > 0.5).to_list() == [False, True, False, True, True]
    together = model.predict(folder / "new.pl")
    assert together["example"].to_list() == atoms(range(100, 110))
    assert_allclose(together["probability"].gather([3, 0, 9, 0, 4]), scores["probability"], atol=1e-5)


def test_with_no_data_the_unlabelled_constants_are_scored_and_facts_sent_again_change_nothing(model, write):
    remembered = model.predict()
    assert remembered["example"].to_list() == atoms([40, 41])
    again = model.predict(write({"again.pl": RULES + trains(reversed(range(42)))}), at=atoms([40, 41]))
    assert_allclose(again["probability"], remembered["probability"], atol=1e-5)


def test_a_new_fact_can_withdraw_a_derived_one(model, write):
    later = model.predict(write({"more.pl": "broken(b40)."}), at="good(t40)")
    assert later["probability"][0] < 0.5 < model.predict(at="good(t40)")["probability"][0]
    whole = write({"twin.pl": trains([82]) + "broken(b82)."}, "twin")  # the same train but for its names
    assert model.predict(whole)["probability"][0] == pytest.approx(later["probability"][0], abs=0.1)


def test_a_strange_constant_a_second_value_and_a_strange_predicate_are_counted(model, write):
    notes = []
    scores = model.predict(write({"odd.pl": "load(a40,9). wings(t40)."}), at=["good(nobody)", "good(t40)"], notes=notes)
    assert scores["probability"].is_finite().all()
    assert {(note.kind, note.place, note.count) for note in notes} >= {
        ("unmatched", "good/1", 1),
        ("coerced", "load/2", 1),
        ("dropped", "wings/1", 1),
    }


def test_evaluate_reads_examples_as_fit_does(folder, write):
    examples = "".join(f"{'neg' if n % 2 else 'pos'}(good(t{n})).\n" for n in range(100, 110))
    done = run("evaluate", folder / "model", folder / "new.pl", write({"exs.pl": examples}), "--json")
    held = json.loads(done.out)
    assert (held["rows"], held["in_sample"], held["metrics"]["auroc"]) == (10, 0, 1)


def test_progol_examples_may_be_given_as_positives_and_again_to_evaluate(write):
    folder = write({"bk.pl": "item(a,1). item(b,2).", "s1.pl": "f(a). f(c). f(e). :- f(b). :- f(d)."})
    for options in ({}, {"pos": folder / "s1.pl"}):
        model = propsage.fit(folder, **options, settings=SMALL, epochs=1)
        assert model.report.training_rows + model.report.validation.rows == model.evaluate(folder / "s1.pl").rows == 5


def test_rules_in_a_model_folder_pass_the_same_guard(model, tmp_path):
    model.save(tmp_path / "model")
    (file,) = (tmp_path / "model").rglob("program.json")
    manifest = tmp_path / "model" / "propsage.json"
    (tmp_path / "secret.pl").write_text("this is not Prolog")
    harm = f":- ['{tmp_path}/secret.pl']. sound(T) :- has(T,_), tell('{tmp_path}/marker'). sound(T) :-"
    file.write_text(file.read_text().replace("sound(T) :-", harm))
    with pytest.raises(propsage.ModelError, match="damaged"):
        propsage.load(tmp_path / "model")
    listed = json.loads(manifest.read_text())
    listed["crc32"]["logic/program.json"] = zlib.crc32(file.read_bytes())
    manifest.write_text(json.dumps(listed))
    with pytest.raises(propsage.DataError, match="calls tell/1, which is never run"):
        propsage.load(tmp_path / "model").predict(at="good(t40)")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("preset", [None, "hetsage", "propinit"])
def test_a_pair_target_keeps_its_order_and_scores_alike_alone_and_together(write, preset):
    pairs = np.random.default_rng(0).permutation([(a, b) for a in range(16) for b in range(16) if abs(a - b) > 2])[:120]
    given = {sign: [f"beats(d{a},d{b})" for a, b in pairs if (a > b) == (sign == "pos")] for sign in ("pos", "neg")}
    facts = write({"bk.pl": "".join(f"strength(d{n},{n}.0).\n" for n in range(16))})
    model = propsage.fit(facts, **given, preset=preset, settings=SMALL, epochs=40 if preset is None else 2)
    new, asked = (
        write({"new.pl": "strength(x,14.5). strength(y,0.5)."}, "new"),
        ["beats(x,y)", "beats(y,x)", "beats(d3,x)"],
    )
    scores = model.predict(new, at=asked)["probability"]
    assert model.predict(new, at=asked[1])["probability"][0] == pytest.approx(scores[1], abs=1e-5)
    assert scores.is_finite().all() if preset else scores[0] > 0.8 and scores[1] < 0.2


def test_a_stated_predicate_that_restates_the_label_is_left_out_unless_kept(write):
    facts = write({"bk.pl": "".join(f"act(t{n},{n % 2 - n / 100}). size(t{n},{n % 5}).\n" for n in range(40))})
    options = {"pos": atoms(range(1, 40, 2)), "neg": atoms(range(0, 40, 2)), "settings": SMALL, "epochs": 1}
    for more, kind in (({}, "ignore"), ({"keep": "act/2"}, "number"), ({"ignore": "act"}, None)):
        (table,) = propsage.fit(facts, **options, **more).schema.tables.values()
        assert table.columns.get("act/2[2]") == kind


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("item(a).", (), "has no examples"),
        ("item(a). pos(f(a)).", (), "no negative example of f/1"),
        ("item(a).", ("--target", "item.x"), "takes no --target"),
        ("item(a).", ("--budget", "secs=1"), "Did you mean 'seconds'"),
        ("pos(f(a)). neg(f(b)).\nn(0).\nn(s(X)) :- n(X).", (), "bk.pl, line 3: n/1 builds ever larger terms"),
    ],
)
def test_a_mistake_is_one_message_and_status_two(write, tmp_path, text, options, message):
    done = run("fit", write({"bk.pl": text}), *options, "-o", tmp_path / "model")
    assert done.status == 2 and message in done.error
    assert not (tmp_path / "model").exists()


def test_inspect_lists_predicates_and_failures_without_torch_or_numba(write):
    folder = write({"bk.pl": "pos(f(a)). weight(a,2). weight(b,3).\nn(0).\nn(s(X)) :- n(X).\ngt(X,Y) :- X > Y."})
    script = (
        "import sys; from propsage.cli import app; app(['inspect', sys.argv[1]], standalone_mode=False); "
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True).stdout
    words = " ".join(printed.split())
    assert "weight/2 f/1[1], number 2 facts" in words
    assert "bk.pl, line 3: n/1 builds ever larger terms" in words
    assert "bk.pl, line 4: gt/2 needs an argument" in words


def test_michalskis_trains_run_unchanged(real_data):
    model = propsage.fit(real_data / "trains", epochs=30)
    scores = model.predict(real_data / "trains")
    east = scores["example"].str.contains(r"\(east")
    assert scores.height == 10
    assert scores["probability"].filter(east).mean() > scores["probability"].filter(~east).mean()


def test_a_second_argument_may_be_a_class(write):
    colours = {"a": "red", "b": "green", "c": "blue"}
    facts = write({"bk.pl": "".join(f"kind(x{n},{'abc'[n % 3]}).\n" for n in range(33))})
    every = [(f"paint(x{n},{colour})", kind == "abc"[n % 3]) for n in range(33) for kind, colour in colours.items()]
    pos, neg = ([atom for atom, holds in every[:90] if holds == sign] for sign in (True, False))
    model = propsage.fit(facts, pos=pos, neg=neg, settings={"partitions": 1}, epochs=60)
    scores = model.predict(at=[atom for atom, _ in every[90:]])["probability"].to_numpy()
    assert scores.reshape(3, 3).argmax(1).tolist() == [0, 1, 2]


def test_labels_and_partitions_are_off_only_where_no_path_joins_two_examples(write):
    facts = "".join(f"has(t{n},c{n}). load(c{n},{n}.5).\n" for n in range(8))
    for more, shared in (("", False), ("has(t0,c1).", True)):
        program = write({"bk.pl": facts + more})
        settings = propsage.fit(program, pos=atoms(range(4)), neg=atoms(range(4, 8)), epochs=1).settings
        assert (settings.labels, bool(settings.levels)) == (shared, shared)
