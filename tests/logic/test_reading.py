"""Aleph's, Popper's and Progol's files, and the tables that they become."""

import pytest

from propsage import DataError, PropsageError
from propsage.logic import swipl

ALEPH = {
    "trains.b": """:- set(i,2). :- modeh(1, east(+train)).
        :- modeb(*, has_car(+train,-car)). :- modeb(1, wheels(+car,#int)). :- modeb(1, short(+car)).
        :- modeb(1, roof(+car,#shape)). :- modeb(1, ghost(+car)).
        :- determination(east/1, has_car/2). :- determination(east/1, wheels/2). :- determination(east/1, short/1).
        :- determination(east/1, ghost/1).
        :- [library(basics), 'parts/cars'].
        has_car(t1,c1). has_car(t1,c2). has_car(t2,c3).""",
    "parts/cars.pl": ":- consult('../trains.b'). wheels(c1,2). wheels(c2,3). short(c1). roof(c1,flat).",
    "trains.f": "east(t1). east(t1).",
    "trains.n": "east(t2).",
    "held.f": "east(t3).",
}


@pytest.mark.parametrize("named", ["", "trains.b"])
def test_an_aleph_problem_uses_only_the_determined_predicates(ground, write, named):
    grounded = ground([write(ALEPH) / named])
    assert grounded.labels == {"t1": True, "t2": False}
    assert set(grounded.tables) == {"train", "car", "has_car/2"}
    cars = grounded.frames["car"]
    assert cars["constant", "short/1", "wheels/2[2]"].rows() == [("c1", True, 2), ("c2", False, 3), ("c3", False, None)]
    assert grounded.tables["car"].columns["wheels/2[2] name"] == "list"
    assert "ghost/1 is declared but never defined" in grounded.said
    assert "only rules read them: roof/2" in grounded.said
    assert "1 example repeats" in grounded.said


@pytest.mark.parametrize(
    "text",
    [
        "good(a). :- good(b).",
        "pos(good(a)). neg(good(b)). pos(good(c)). neg(good(c)).",
        ":- aleph. :- begin_in_pos. good(a). :- end_in_pos. :- begin_in_neg. good(b). :- end_in_neg.",
    ],
)
def test_examples_may_share_a_file_with_the_background(ground, text):
    grounded = ground(f"{text}\nitem(a). item(b).")
    assert grounded.labels == {"a": True, "b": False}
    assert set(grounded.predicates) == {"item/1"}


def test_a_negated_mode_makes_its_predicate_usable(ground):
    grounded = ground(
        """:- modeh(1, good(+car)). :- modeb(1, not(short(+car))). :- determination(good/1, (not)/1).
        good(a). :- good(b). short(b). long(a)."""
    )
    assert grounded.frames["car"].rows() == [("a", False), ("b", True)]


def test_an_example_of_one_class_is_a_negative_example_of_the_others(ground):
    grounded = ground(
        {"a.b": ":- set(classes, [x,y]). :- set(dependent, 2). item(a). item(b).", "a.f": "class(a,x). class(b,y)."}
    )
    labels = grounded.problem.labels([])
    assert set(labels["1", "2", "label"].rows()) == {
        ("a", "x", True),
        ("a", "y", False),
        ("b", "x", False),
        ("b", "y", True),
    }


def test_undeclared_types_follow_the_constants_and_long_facts_are_reified(ground):
    grounded = ground(
        """pos(good(m1)). neg(good(m2)).
        atm(m1,a1,0.5). atm(m1,a2,-1). atm(m2,a3,2). atm(m2,a4,2). bond(m1,a1,a2,7). bond(m1,a2,a1,1).
        sale(m1,ann,leeds,3). sale(m1,bob,york,4). sale(m2,ann,york,5)."""
    )
    molecule, atom = (link.table for link in grounded.tables["atm/3"].links)
    assert grounded.problem.program.mapping.target == (molecule,)
    assert grounded.frames[atom]["atm/3[3]"].to_list() == [0.5, -1, 2, 2]
    assert [link.table for link in grounded.tables["bond/4"].links] == [atom, atom]
    assert len(grounded.tables["sale/4"].links) == 3
    assert grounded.frames["sale/4"]["sale/4[4]"].to_list() == [3, 4, 5]


def test_whole_numbers_are_things_or_amounts_as_their_use_shows(ground):
    grounded = ground("pos(good(1)). neg(good(2)). age(1,30). age(2,41). age(3,2). knows(1,2). knows(1,3). knows(3,1).")
    (person,) = grounded.problem.program.mapping.target
    assert grounded.tables[person].columns == {"age/2[2]": "number"}
    assert [link.table for link in grounded.tables["knows/2"].links] == [person, person]


def test_declared_types_keep_equal_numbers_apart(ground):
    grounded = ground(
        """:- modeh(1,good(+user)). :- modeb(*,saw(+user,-film)). :- modeb(1,year(+film,-year)).
        good(1). :- good(2). saw(1,1). saw(1,2). saw(2,1). year(1,1999). year(2,2004)."""
    )
    assert [link.table for link in grounded.tables["saw/2"].links] == ["user", "film"]
    assert grounded.tables["film"].columns["year/2[2]"] == "number"


def test_lists_and_terms_keep_their_parts_and_order(ground):
    grounded = ground("pos(good(a)). path(a,[x,y,x]). path(b,[y]). side(a,chain(3,x)). side(b,chain(5,y)).")
    assert set(grounded.frames["list"].rows()) == {
        ("[x,y,x]", "x", 1),
        ("[x,y,x]", "y", 2),
        ("[x,y,x]", "x", 3),
        ("[y]", "y", 1),
    }
    chain, item = (link.table for link in grounded.tables["chain/2 term"].links)
    assert item == grounded.tables["list"].links[1].table
    assert grounded.frames[chain]["constant", "chain/2 term[2]"].rows() == [("chain(3,x)", 3), ("chain(5,y)", 5)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_constant_survives_any_encoding(ground, encoding):
    constants = ["'Zoë'", r"'a\tb'", '"x"', "'7'", "7", "7.0", "'😀'", "null"]
    text = "% für Zürich\r\n" + "".join(f"item({constant}).\r\n" for constant in constants)
    grounded = ground({"bk.pl": text.encode(encoding)})
    assert len(grounded["item/1"]) == 8
    assert "'Zoë'" in grounded["item/1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bk.pl": "item(a).\n\nitem(b c).\nitem(d)."}, "bk.pl, line 3, has a syntax error: operator expected"),
        ({"bk.pl": "item(a).\nitem(b)"}, "bk.pl, line 2, has a syntax error: end of file"),
        ({"bk.pl": "item(a).\n42."}, "bk.pl, line 2, has 42"),
        ({"bk.pl": "\n:- [nowhere]."}, "bk.pl, line 2, loads 'nowhere', and there is no such file"),
        ({"exs.pl": "pos(f(a)).\npos(f(X))."}, "exs.pl, line 2, has the example f"),
        ({"exs.pl": "pos(f(a)).\nneg(g(a))."}, "exs.pl, line 2, has an example of g/1, and the target is f/1"),
        ({"a.b": "", "b.b": ""}, "several Aleph problems: a, b"),
    ],
)
def test_bad_input_names_its_place(ground, files, message):
    with pytest.raises(DataError, match=message):
        ground(files)


def test_without_prolog_the_error_says_how_to_install_it(ground, monkeypatch):
    monkeypatch.setattr(swipl.shutil, "which", lambda name: None)
    with pytest.raises(PropsageError, match="apt install swi-prolog-nox"):
        ground("item(a).")


def test_mutagenesis_grounds_to_its_published_counts(ground, real_data):
    grounded = ground([real_data / "mutagenesis" / "prolog_cilp"])
    assert sum(grounded.labels.values()) == 125 and len(grounded.labels) == 188
    assert [grounded.predicates[name].count for name in ("atm/5", "benzene/2", "phenanthrene/2")] == [5894, 509, 51]
