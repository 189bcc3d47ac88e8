"""A program is data. Each attempt here aims at a file in the test's own folder."""

import pytest

from propsage import DataError


def test_directives_and_hooks_are_never_run(ground, tmp_path):
    marker = tmp_path / "marker"
    grounded = ground(
        f"""item(a).
        :- shell('touch {marker}').
        :- initialization(tell('{marker}')).
        ?- open('{marker}', write, _).
        :- if(tell('{marker}')).
        user:term_expansion(_, _) :- tell('{marker}').
        item(b).
        """
    )
    assert not marker.exists()
    assert grounded["item/1"] == {"a", "b"}
    assert "bk.pl, line 2: directives are never run: shell/1" in grounded.said


def test_a_rule_reaches_nothing_outside_the_program(ground, tmp_path):
    marker = tmp_path / "marker"
    bodies = {
        f"open('{marker}', write, _)": "open/3",
        f"shell('touch {marker}')": "shell/1",
        f"system:tell('{marker}')": "tell/1",
        f"G =.. [tell, '{marker}'], call(G)": "tell/1",
        f"atom_concat(te, ll, Name), maplist(Name, ['{marker}'])": "tell/1",
        f"G = tell('{marker}'), catch(G, _, true)": "tell/1",
        f"setof(Y, Z^(tell('{marker}'), Y = Z), _)": "tell/1",
        f"G = {{tell('{marker}')}}, phrase(G, _)": "tell/1",
        f"maplist([F]>>tell(F), ['{marker}'])": "tell/1",
        f"fail, process_create(path(touch), ['{marker}'], [])": "process_create/3",
        f"consult('{marker}')": "consult/1",
        "assertz(item(b))": "assertz/1",
        "Y is random(9), Y > 3": "random/1",
    }
    rules = [f"bad{number}(X) :- item(X), {body}." for number, body in enumerate(bodies)]
    grounded = ground("\n".join([*rules, f"item(a). quiet(X) :- item(X), format('~@', [tell('{marker}')])."]))
    assert not marker.exists()
    for number, called in enumerate(bodies.values()):
        predicate = grounded.predicates[f"bad{number}/1"]
        assert (predicate.status, predicate.place) == ("failed", f"bk.pl, line {number + 1}")
        assert predicate.problem.startswith(f"calls {called}, which is never run")


def test_a_rule_that_no_usable_predicate_calls_is_harmless(ground):
    grounded = ground(":- modeb(1, item(+thing)).\nitem(a).\nmain :- tell(report).")
    grounded.problem.grounding.check()
    assert grounded["item/1"] == {"a"}


@pytest.mark.parametrize("name", ["../secret", "{outside}/secret.pl", "sub/link", "../absent"])
def test_a_file_outside_the_named_folders_is_not_read(ground, write, tmp_path, name):
    write({"secret.pl": "secret(x)."}, ".")
    folder = write({"bk.pl": f"item(a).\n:- consult('{name.format(outside=tmp_path)}').", "sub/other.pl": ""})
    (folder / "sub" / "link.pl").symlink_to(tmp_path / "secret.pl")
    with pytest.raises(DataError, match=r"bk.pl, line 2, loads .* outside the folders"):
        ground([folder])


def test_a_link_in_a_folder_does_not_lead_out_of_it(ground, write, tmp_path):
    write({"secret.pl": "secret(x)."}, ".")
    (write({"bk.pl": "item(a)."}) / "more.pl").symlink_to(tmp_path / "secret.pl")
    with pytest.raises(DataError, match="link to a file outside"):
        ground([tmp_path / "program"])


@pytest.mark.parametrize("body", ["good(X)", "item(X), \\+ good(X)", "item(X), pos(good(X))"])
def test_a_rule_that_calls_the_target_is_refused_as_a_leak(ground, body):
    with pytest.raises(DataError, match=r"bk.pl, line 2, has a leak: hint/1 calls (good|pos)/1"):
        ground({"bk.pl": f"item(a).\nhint(X) :- {body}.", "exs.pl": "pos(good(a)). neg(good(b))."})


def test_a_call_to_the_target_that_is_built_at_run_time_is_refused_too(ground):
    grounded = ground({"bk.pl": "item(a).\nhint(X) :- item(X), G =.. [good,X], G.", "exs.pl": "pos(good(a))."})
    with pytest.raises(DataError, match=r"line 2: hint/1 calls good/1, and so reads the labels"):
        grounded.problem.grounding.check()


def test_the_targets_facts_in_the_background_are_not_features(ground):
    grounded = ground({"bk.pl": "item(a). item(b). good(a).", "exs.pl": "pos(good(a)). neg(good(b))."})
    assert set(grounded.predicates) == {"item/1"}
    assert "1 of its facts and denials in the background are not used" in grounded.said
