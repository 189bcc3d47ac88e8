"""Rules with input modes fit at the size of real problems, and are tried only where their inputs meet in an example."""

import itertools
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import propsage
from propsage import logic

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

write_molecules = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "logic_molecules.py")["write_problem"]

TRAINS = r"""
:- modeh(1, east(+train)). :- modeb(*, has(+train, -car)). :- modeb(1, longer(+car, +car)).
longer(A, B) :- metres(A, X), metres(B, Y), X > Y.
has(t1, a). has(t1, b). has(t2, c). has(t2, d).
metres(a, 1). metres(b, 2). metres(c, 3). metres(d, 4).
"""


@pytest.fixture(scope="module")
def molecules(tmp_path_factory):
    return write_molecules(tmp_path_factory.mktemp("molecules"))


def test_a_problem_the_size_of_carcinogenesis_grounds_to_the_facts_of_each_molecule(ground, molecules):
    grounded = ground([molecules], seconds=120)
    grounded.problem.grounding.check()
    assert grounded.predicates["atm/5"].count > 10_000 and grounded.frames["ring"].height == 3_000

    groups = {}
    for name in ("six_ring", "methyl", "ether", "amine", "nitro"):
        for drug, atoms in grounded.predicates[f"{name}/2"].rows.rows():
            groups.setdefault(drug, []).append(atoms)
    pairs = [pair for own in groups.values() for pair in itertools.permutations(own, 2)]
    assert grounded["connected/2"] == {
        f"{one} {other}" for one, other in pairs if set(one[1:-1].split(",")) & set(other[1:-1].split(","))
    }
    # Every molecule numbers its positions alike, so atoms of two molecules would clash if they were tried together.
    assert {pair.split()[0].split("_")[1] for pair in grounded["clash/2"]} == {"31", "33"}
    assert all(len({atom.split("_")[0] for atom in pair.split()}) == 1 for pair in grounded["clash/2"])
    assert grounded.predicates["symbond/4"].count == 2 * grounded.predicates["bond/4"].count
    assert grounded.tables["drug"].columns["alerts/3[3]"] == "number"
    assert "gteq/2 relates only values" in grounded.said
    assert [note for note in grounded.notes if note.kind == "warning"] == []


def test_a_cause_that_needs_rules_with_two_inputs_is_learnt(molecules, tmp_path):
    later = write_molecules(tmp_path, molecules=60, seed=1)
    short = {"width": 16, "learning_rate": 0.02, "dropout": 0, "aggregation": "sum", "refit": False, "study": False}
    with_rules = propsage.fit(molecules, epochs=60, settings=short)
    without = propsage.fit(molecules, epochs=60, settings=short, ignore=["clash", "connected"])
    assert with_rules.evaluate(later).metrics["auroc"] > 0.95
    assert without.evaluate(later).metrics["auroc"] < 0.9


def test_an_input_may_have_thousands_of_constants_and_a_fact_a_long_list(ground):
    grounded = ground(
        ":- modeb(1, weight(+box, -grams)). :- modeb(1, heavy(+grams)). :- modeb(1, turned(+box, -parts)).\n"
        "heavy(G) :- G > 100.\n"
        ":- table turned/2. turned(B, R) :- parts(B, L), reverse(L, R).\n"
        f"parts(b0, {list(range(1500))}).\n" + "".join(f"weight(b{grams}, {grams}).\n" for grams in range(1200))
    )
    assert grounded["heavy/1"] == {str(grams) for grams in range(101, 1200)}
    assert grounded.predicates["turned/2"].count == 1


@pytest.mark.parametrize("examples", ["pos(east(t1)).", "neg(east(t2)).", "pos(east(t1)). neg(east(t2))."])
@pytest.mark.parametrize("head", [":- modeh(1, east(+train)).", ""])
def test_the_facts_do_not_depend_on_which_examples_are_given(ground, examples, head):
    program = TRAINS.replace(":- modeh(1, east(+train)).", head)
    assert ground(program + examples)["longer/2"] == {"b a", "d c"}


def test_an_older_model_still_tries_every_pair(ground, write):
    program = ground(TRAINS + "east(t1).").problem.program
    saved = logic.pack(replace(program, within_examples=False))["program.json"]
    older = logic.unpack({"program.json": saved.replace(b',\n "within_examples": false', b"")})
    later = logic.extend_problem(older, [], [])
    assert later.tabulated.frames["longer/2"].height == 6
    assert logic.unpack(logic.pack(program)) == program


@pytest.mark.parametrize(("setting", "reached"), [("", "a"), (":- set(i, 4).", "abc"), (":- set(i, 1).", "a")])
def test_inputs_are_reached_to_the_depth_that_aleph_is_set_to(ground, setting, reached):
    grounded = ground(
        f"""{setting} :- modeh(1, good(+chain)). :- modeb(1, first(+chain, -link)). :- modeb(1, next(+link, -link)).
        :- modeb(1, both(+link, +link)). both(_, _).
        good(c1). first(c1, a). next(a, b). next(b, c). next(c, d). next(d, e)."""
    )
    assert grounded["both/2"] == set(map(" ".join, itertools.product(reached, repeat=2)))


def test_each_mode_is_called_with_its_own_types_and_a_type_that_no_mode_reaches_is_in_every_example(ground):
    grounded = ground(
        TRAINS
        + r"""east(t1). load(a, hay). load(b, oil). load(c, tin). limit(low). limit(high).
        :- modeb(*, load(+car, -cargo)).
        :- modeb(1, before(+car, +car)). :- modeb(1, before(+cargo, +cargo)). :- modeb(1, before(+cargo, +limit)).
        :- modeb(1, partner(+car, -car)). :- modeb(1, partner(-car, +car)).
        before(A, B) :- A @< B.
        partner(A, B) :- member(A-B, [a-b, a-c, d-c]), !."""
    )
    assert grounded["before/2"] == {"a b", "c d", "hay oil", "hay high", "hay low"}
    assert grounded["partner/2"] == {"a b", "a c", "d c"}


def test_inputs_may_come_from_other_rules_and_from_types_with_no_directions(ground):
    grounded = ground(
        {
            "bk.pl": r"car(t1, a). car(t1, b). car(t2, c). has(T, C) :- car(T, C). apart(A, B) :- A \== B.",
            "exs.pl": "pos(east(t1)).",
            "bias.pl": """head_pred(east, 1). body_pred(has, 2). body_pred(apart, 2).
                type(east, (train,)). type(has, (train, car)). type(apart, (car, car)).""",
        }
    )
    assert grounded["apart/2"] == {"a b", "b a"}


def test_a_division_by_zero_in_one_example_leaves_the_others_their_facts(ground):
    ratio = "east(t1). :- modeb(1, ratio(+car, +car, -r)). ratio(A, B, R) :- metres(A, X), metres(B, Y), R is X / Y."
    grounded = ground(f"{TRAINS} has(t3, e). metres(e, 0). {ratio}")
    assert "b a 2" in grounded["ratio/3"]
    assert "divided by zero count as false: ratio/3" in grounded.said


def test_inputs_that_never_meet_are_reported(ground):
    grounded = ground(TRAINS.replace("has(t1, b). has(t2, c).", "") + "east(t1).")
    assert "longer/2 has no answers for inputs that meet in one example" in grounded.said


def test_inputs_from_two_arguments_of_an_example_become_its_own_columns(ground):
    grounded = ground(
        TRAINS.replace("east(+train)", "beats(+train, +train)")
        + """beats(t2, t1). :- beats(t1, t2).
        :- modeb(1, gap(+train, +train, -metres, #sign)).
        gap(S, T, Gap, Sign) :- has(S, A), has(T, B), !, metres(A, X), metres(B, Y), Gap is X - Y,
            ( Gap > 0 -> Sign = plus ; Sign = minus )."""
    )
    assert grounded["longer/2"] == {"b a", "d c"}
    columns = "constant", "longer/2 of 1,2", "gap/4 of 1,2 [3]", "gap/4 of 1,2 [4]"
    assert grounded.frames["comparisons of arguments"][columns].rows() == [
        ("beats(t1,t2)", False, -2, [":minus"]),
        ("beats(t2,t1)", True, 2, [":plus"]),
    ]


def test_a_pair_is_learnt_from_a_rule_over_thousands_of_constants_and_scores_alike_in_any_batch(write):
    program = ":- modeh(1, wins(+box, +box)). :- modeb(1, heavier(+box, +box)).\n"
    program += "heavier(A, B) :- weight(A, X), weight(B, Y), X > Y.\n"
    program += "".join(f"weight(b{box}, {box}).\n" for box in range(5000))
    pairs = np.random.default_rng(0).permutation(5000)[:400].reshape(-1, 2)
    pos = [f"wins(b{one},b{other})" for one, other in pairs if one > other]
    neg = [f"wins(b{one},b{other})" for one, other in pairs if one < other]
    model = propsage.fit(write({"bk.pl": program}), pos=pos, neg=neg, epochs=50, settings={"learning_rate": 0.02})
    asked = ["wins(b11,b10)", "wins(b10,b11)", "wins(b11,b4000)", "wins(b4000,b10)"]
    scores = model.predict(at=asked)["probability"]
    assert (scores > 0.5).to_list() == [True, False, False, True]
    assert model.predict(at=asked[0])["probability"][0] == pytest.approx(scores[0], abs=1e-5)
