/* What can be told about rules without running them. */

:- module(analysis,
          [ analyse/0, calls/4, reaches/2, is_called_by/2, is_rule/1, is_dated/1, reads_dated/1, wants_table/1,
            needs_bound/2, stops_at_first/1, value_source/3, extended/3, kind_of/2
          ]).
:- use_module(library(lists)).
:- use_module(library(apply)).
:- use_module(library(occurs)).
:- use_module(builtins).
:- use_module(declarations).
:- use_module(reader).

:- dynamic calls/4.  % Caller, Callee, Context, Place

:- table reaches/2, needs_bound/2, value_source/3, is_dated/1, stops_at_first/1.

analyse :-
    forall(( rule_clause(Caller, _, Body, Place), Body \== true, goal_in(Body, plain, Goal, Context) ),
           (   var(Goal) -> assertz(calls(Caller, call/1, inner, Place))
           ;   indicator(Goal, Callee), assertz(calls(Caller, Callee, Context, Place))
           )).

is_rule(Indicator) :- facts_before_rules(Indicator, _).

%!  kind_of(+Goal, -Kind)
%   What calling the goal means. A program's own definition comes first, as it does over a library's in Prolog.
kind_of(Goal, Kind) :-
    indicator(Goal, Indicator),
    (   target(Indicator) -> Kind = refused(leak)
    ;   is_rule(Indicator) -> Kind = rule
    ;   column(Indicator, refused(Why), _) -> Kind = refused(Why)
    ;   column(Indicator, _, _) -> Kind = column
    ;   defined(Indicator, _) -> Kind = fact
    ;   memberchk(Indicator, [pos/1, neg/1]), example(_, _, _) -> Kind = refused(leak)
    ;   declared(dynamic(Indicator), _) -> Kind = empty
    ;   builtin(Goal, Shape) -> Kind = builtin(Shape)
    ;   prints(Goal) -> Kind = prints
    ;   forbidden(Goal) -> Kind = refused(unsafe)
    ;   Kind = empty
    ).

%!  goal_in(+Body, +Outer, -Goal, -Context)
%   Each goal, from left to right. The context is `plain`, `first` where only its first answer counts, or `inner`
%   where its answers are negated or collected.
goal_in(Body, _, Body, inner) :- var(Body), !.
goal_in(Body, _, _, _) :- \+ callable(Body), !, fail.
goal_in(Body, Outer, Goal, Context) :-
    parts(Body, Parts),
    !,
    member(Part-Own, Parts),
    ( ( Outer == inner ; Own == plain ) -> Within = Outer ; Within = Own ),
    goal_in(Part, Within, Goal, Context).
goal_in(Body, Outer, Goal, Context) :-
    (   kind_of(Body, builtin(Shape)),
        compound(Shape),
        arg(Position, Shape, Extra),
        ( Extra == (^) -> Count = 0 ; integer(Extra), Count = Extra ),
        arg(Position, Body, Closure),
        length(More, Count),
        extended(Closure, More, Inner),
        goal_in(Inner, inner, Goal, Context)
    ;   Goal = Body, Context = Outer
    ).

parts((A, B), [A-plain, B-plain]).
parts((A ; B), [A-plain, B-plain]).
parts((A -> B), [A-first, B-plain]).
parts((A *-> B), [A-first, B-plain]).
parts(once(A), [A-first]).
parts(_:A, [A-plain]).
parts(_^A, [A-plain]).
parts(catch(A, _, B), [A-first, B-first]).
parts(throw(_), []).
parts(phrase(A, List), [call(A, List, [])-plain]).
parts(phrase(A, List, Rest), [call(A, List, Rest)-plain]).
parts(Call, [Goal-first]) :- compound(Call), Call =.. [call, Closure|More], extended(Closure, More, Goal).

%!  extended(+Closure, +Arguments, -Goal)
%   The goal that call/N would run, with a lambda's parameters bound by unification.
extended(Closure, _, Closure) :- \+ callable(Closure), !.
extended(_:Closure, More, Goal) :- !, extended(Closure, More, Goal).
extended(Head>>Body, More, (Parameters = Given, Goal)) :- !,
    ( nonvar(Head), Head = Free/_ -> true ; Free = [] ),
    copy_term(Free-(Head>>Body), Free-(Copy>>Inner)),
    ( nonvar(Copy), Copy = _/Parameters -> true ; Parameters = Copy ),
    ( is_list(Parameters), same_length(Parameters, Given), append(Given, Rest, More) -> true ; Rest = More ),
    extended(Inner, Rest, Goal).
extended(Closure, More, Goal) :- Closure =.. Parts, append(Parts, More, All), Goal =.. All.

reaches(Caller, Callee) :- calls(Caller, Callee, _, _).
reaches(Caller, Callee) :- reaches(Caller, Between), calls(Between, Callee, _, _).

%!  is_called_by(+Roots, +Indicator)
%   The predicate is one of Roots, or one of them calls it, directly or not.
is_called_by(Roots, Indicator) :- once(( member(Root, Roots), ( Root = Indicator ; reaches(Root, Indicator) ) )).

is_dated(Indicator) :- column(Indicator, dated, _).
is_dated(Indicator) :- calls(Indicator, Callee, _, _), is_dated(Callee).

reads_dated(Goal) :- indicator(Goal, Indicator), is_dated(Indicator).

%!  wants_table(+Indicator)
%   Tabling ends left recursion and walks round cycles. Recursion that builds terms, or that passes through negation
%   or a cut, is left to run in Prolog's own order.
wants_table(Indicator) :-
    reaches(Indicator, Indicator),
    \+ ( in_cycle(Indicator, Member), rule_clause(Member, Head, Body, _), order_matters(Indicator, Head, Body) ).

in_cycle(Indicator, Member) :- reaches(Indicator, Member), reaches(Member, Indicator).

order_matters(Indicator, Head, Body) :-
    findall(Goal-Context, ( goal_in(Body, plain, Goal, Context), nonvar(Goal) ), Goals),
    append(_, [Call-Context|Later], Goals),
    indicator(Call, Callee),
    in_cycle(Indicator, Callee),
    ( Context \== plain ; memberchk(!-_, Later) ; builds_term(Head) ; builds_term(Call)
    ; member((Left = Right)-_, Goals), builds_term(Left = Right)
    ).

builds_term(Goal) :- compound(Goal), arg(_, Goal, Argument), compound(Argument), \+ ground(Argument).

%!  stops_at_first(+Indicator)
%   Called with nothing bound, it would stop at its first subject.
stops_at_first(Indicator) :- calls(Indicator, !/0, _, _).
stops_at_first(Indicator) :-
    first_use(Indicator, _, Goal, Context, _),
    ( Context == first ; nonvar(Goal), indicator(Goal, Callee), stops_at_first(Callee) ).

%!  needs_bound(+Indicator, -Position)
%   Some clause tests the argument, or never mentions it, before anything could have bound it.
needs_bound(Indicator, Position) :-
    head_variable(Indicator, Position, Variable, Body),
    \+ contains_var(Variable, Body).
needs_bound(Indicator, Position) :-
    first_use(Indicator, Position, Goal, Context, At),
    (   Context == inner -> true
    ;   kind_of(Goal, builtin(Shape)) -> arg(At, Shape, +)
    ;   indicator(Goal, Callee), needs_bound(Callee, At)
    ).

head_variable(Indicator, Position, Variable, Body) :-
    rule_clause(Indicator, Head, Body, _),
    compound(Head),
    arg(Position, Head, Argument),
    term_variables(Argument, Variables),
    member(Variable, Variables).

first_use(Indicator, Position, Goal, Context, At) :-
    head_variable(Indicator, Position, Variable, Body),
    once(( goal_in(Body, plain, Goal, Context), contains_var(Variable, Goal) )),
    ( compound(Goal) -> once(( arg(At, Goal, Argument), contains_var(Variable, Argument) )) ; At = 0 ).

%!  value_source(+Indicator, +Position, -Source)
%   Where an argument's values can come from: Indicator-Position among the stated facts, or constant(C) in a head.
value_source(Indicator, Position, Indicator-Position) :- ( fact_file(Indicator, _) ; column(Indicator, _, _) ).
value_source(Indicator, Position, Source) :-
    rule_clause(Indicator, Head, Body, _),
    arg(Position, Head, Argument),
    (   ground(Argument)
    ->  Body \== true, Source = constant(Argument)
    ;   var(Argument),
        ( Same = Argument ; goal_in(Body, plain, Test, _), nonvar(Test), compared_with(Test, Argument, Same) ),
        goal_in(Body, plain, Goal, _),
        compound(Goal),
        arg(At, Goal, Other),
        Other == Same,
        indicator(Goal, Callee),
        value_source(Callee, At, Source)
    ).

compared_with(Test, Variable, Other) :-
    Test =.. [Name, Left, Right],
    memberchk(Name, [=, ==, \=, \==, dif]),
    ( Left == Variable -> Other = Right ; Right == Variable, Other = Left ),
    var(Other).
