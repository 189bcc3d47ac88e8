"""Rules give the facts that Prolog would prove, and what cannot be grounded is named."""

import itertools

import numpy as np
import pytest

from propsage import DataError

CARS = "weight(a,1). weight(b,5). weight(c,9). heavy(c).\n"


def test_recursion_of_every_shape_equals_the_closure_of_a_cyclic_graph(ground):
    edges = np.random.default_rng(0).random((12, 12)) < 0.15
    closure = np.linalg.matrix_power(edges + np.eye(12), 12) @ edges > 0
    grounded = ground(
        "".join(f"edge(n{a},n{b}).\n" for a, b in np.argwhere(edges))
        + """
        left(X,Y) :- left(X,Z), edge(Z,Y).     left(X,Y) :- edge(X,Y).
        right(X,Y) :- edge(X,Z), right(Z,Y).   right(X,Y) :- edge(X,Y).
        both(X,Y) :- both(X,Z), both(Z,Y).     both(X,Y) :- edge(X,Y).
        ping(X,Y) :- edge(X,Y) ; pong(X,Z), edge(Z,Y).   pong(X,Y) :- ping(X,Y).
        """
    )
    assert closure.diagonal().any()
    for name in ("left/2", "right/2", "both/2", "ping/2"):
        assert grounded[name] == {f"n{a} n{b}" for a, b in np.argwhere(closure)}


def test_negation_cuts_and_tests_hold_for_every_subject(ground):
    grounded = ground(
        CARS
        + r"""
        light(X) :- \+ heavy(X).
        size(X,small) :- weight(X,W), W < 3, !.
        size(X,medium) :- light(X), !.
        size(_,large).
        class(X,C) :- ( heavy(X) -> C = top ; C = rest ).
        other(X,Y) :- X \== Y, weight(X,_), weight(Y,_).
        double(X,D) :- weight(X,W), D is 2 * W + 0.5.
        sized(X,S) :- size(X,S).
        """
    )
    assert grounded["light/1"] == {"a", "b"}
    assert grounded["size/2"] == grounded["sized/2"] == {"a small", "b medium", "c large"}
    assert grounded["class/2"] == {"a rest", "b rest", "c top"}
    assert grounded["other/2"] == set(map(" ".join, itertools.permutations("abc", 2)))
    assert grounded["double/2"] == {"a 2.5", "b 10.5", "c 18.5"}


def test_aggregates_lambdas_grammars_and_negation_through_recursion(ground):
    grounded = ground(
        r"""
        move(a,b). move(a,c). move(b,c). word(a,[x,x]). word(b,[x,y]).
        next(X,L) :- setof(Y, move(X,Y), L).
        degree(X,N) :- findall(Y, move(X,Y), L), length(L,N).
        wins(X) :- move(X,Y), \+ wins(Y).
        marked(X,M) :- next(X,L), maplist([Y,m(Y)]>>true, L, M).
        xs --> [] ; [x], xs.
        plain(X) :- word(X,W), phrase(xs,W).
        ends(X) :- G = move(X,c), call(G).
        safe(X,R) :- word(X,_), write(X), nl, catch(R is 1/0, error(_,_), R = none).
        :- table hops(_,_,min).
        hops(X,Y,1) :- move(X,Y).
        hops(X,Y,N) :- hops(X,Z,M), move(Z,Y), N is M + 1.
        """
    )
    assert grounded["next/2"] == {"a [b,c]", "b [c]"}
    assert grounded["degree/2"] == {"a 2", "b 1", "c 0"}
    assert grounded["wins/1"] == grounded["ends/1"] == {"a", "b"}
    assert grounded["marked/2"] == {"a [m(b),m(c)]", "b [m(c)]"}
    assert grounded["plain/1"] == {"a"}
    assert grounded["safe/2"] == {"a none", "b none"}
    assert grounded["hops/3"] == {"a b 1", "a c 1", "b c 1"}


def test_modes_say_which_values_to_try(ground):
    grounded = ground(
        {
            "bk.pl": "head([H|_],H). tail([_|T],T). empty([]). even(N) :- 0 is N mod 2.",
            "exs.pl": "pos(f([2,3])). neg(f([5])).",
            "bias.pl": """head_pred(f,1). body_pred(head,2). body_pred(tail,2). body_pred(even,1).
                type(f,(list,)). type(head,(list,item)). type(tail,(list,list)). type(even,(item,)).
                direction(head,(in,out)). direction(tail,(in,out)). direction(even,(in,)).
                :- clause(C), #count{V : var_type(C,V,list)} != 1.
                max_vars(4).""",
        }
    )
    assert grounded["tail/2"] == {"[2,3] [3]", "[3] []", "[5] []"}
    assert grounded["head/2"] == {"[2,3] 2", "[3] 3", "[5] 5"}
    assert grounded["even/1"] == {"2"}
    assert "bias.pl, line 4: answer set rules" in grounded.said


def test_helpers_and_tests_with_unbound_arguments_are_named_and_the_rest_is_grounded(ground):
    grounded = ground(
        CARS
        + """gteq(X,Y) :- nonvar(X), nonvar(Y), X >= Y.
        app([],L,L).
        app([H|T],L,[H|R]) :- app(T,L,R).
        big(X) :- weight(X,W), gteq(W,5), app([X],[],[_]), missing(X) ; heavy(X).
        """
    )
    assert grounded["big/1"] == {"c"}
    assert "bk.pl, line 2: gteq/2 needs an argument" in grounded.said
    assert "bk.pl, line 4: app/3 needs an argument" in grounded.said
    assert "bk.pl, line 5: called but never defined, and so empty: missing/1" in grounded.said


@pytest.mark.parametrize(
    ("rule", "budget", "problem"),
    [
        ("nat(s(X)) :- nat(X).", {}, "ever larger terms"),
        ("nat(Y) :- nat(X), Y is X + 1.", {"facts": 5000}, "past 5,000 facts"),
        ("nat(s(X)) :- nat(X). :- table nat/1.", {}, "ever larger terms"),
        ("nat(Y) :- between(1, inf, Y).", {"facts": 5000}, "past 5,000 facts"),
        ("nat(1) :- catch((between(1, inf, Y), Y < 0), _, true).", {"seconds": 1}, "after 1 seconds"),
        ("nat(Y) :- numlist(1, 1000000000, L), last(L, Y).", {"gigabytes": 0.5}, "0.5 GB"),
    ],
)
def test_a_rule_past_its_budget_is_named_with_its_file_and_line(ground, rule, budget, problem):
    grounded = ground(f"colour(a,red).\nnat(0).\n{rule}", **budget)
    assert grounded["colour/2"] == {"a red"}
    with pytest.raises(DataError, match=f"bk.pl, line 3: nat/1 .*{problem}"):
        grounded.problem.grounding.check()


def test_a_program_may_define_any_name(ground):
    grounded = ground("open(a). close(b). length(a,3). shell(c). atom(d).\nlong(X) :- length(X,N), N > 2, open(X).")
    assert grounded["long/1"] == {"a"}
    assert grounded["shell/1"] == {"c"}


def test_stated_answers_stand_in_for_a_slow_rule_only_for_their_own_subjects(ground):
    grounded = ground(
        {
            "answers.pl": "ring(a,stated).",
            "rules.pl": "item(a,1000000000). item(b,3).\nring(X,found) :- item(X,N), between(1,N,N1), N1 =:= N.",
        }
    )
    assert grounded["ring/2"] == {"a stated", "b found"}
    assert "rules.pl, line 2: stated facts stand in for slow rules" in grounded.said


def test_a_quick_rule_adds_to_stated_facts(ground):
    grounded = ground({"a.pl": "ring(a,stated). item(a).", "b.pl": "ring(X,found) :- item(X)."})
    assert grounded["ring/2"] == {"a stated", "a found"}
