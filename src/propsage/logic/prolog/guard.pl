/* Rewrites each rule so that it can call only the program's own predicates and the allowed built-ins.

   A predicate that reads dated rows gets one more argument, a stamp: at(Time, Row) for the latest row that the
   answer rests on, with Row as several(rows) if more than one shares that instant. */

:- module(guard, [install/1, callable_as/3, tabulate/1, subjects_to_derive/2]).
:- use_module(library(aggregate)).
:- use_module(library(apply)).
:- use_module(library(assoc)).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(library(pairs)).
:- use_module(library(solution_sequences)).
:- use_module(analysis).
:- use_module(builtins).
:- use_module(declarations).
:- use_module(reader).

:- dynamic subjects_to_derive/2.  % Indicator, the subjects that its rules are still run for

%!  install(+Indicator)
%   Compiles a predicate's facts and guarded rules into the module `program`, in their order.
install(Indicator) :-
    Indicator = Name/Arity,
    functor(Head, Name, Arity),
    callable_as(Head, _, program:General),
    indicator(General, Stored),
    dynamic(program:Stored),
    facts_before_rules(Indicator, Count),
    forall(( limit(Count, stated(Indicator, Arguments)), Fact =.. [Name|Arguments] ), add_clause(Fact, true, 0:0)),
    forall(rule_clause(Indicator, Own, Body, Place), add_clause(Own, Body, Place)),
    ( ( tabled(Indicator, _) ; wants_table(Indicator) ) -> tabulate(Indicator) ; true ).

add_clause(Head, Body, Place) :-
    indicator(Head, Indicator),
    callable_as(Head, Stamp, program:Stored),
    (   is_dated(Indicator)
    ->  stamped(Body, Place, always, Last, Inner), Safe = (Inner, Stamp = Last)
    ;   guarded(Body, Place, Inner),
        (   Body \== true, fact_file(Indicator, _), compound(Head)
        ->  arg(1, Head, Subject), Safe = (is_to_derive(Indicator, Subject), Inner)
        ;   Safe = Inner
        )
    ),
    assertz((program:Stored :- Safe)).

is_to_derive(Indicator, Subject) :-
    ( subjects_to_derive(Indicator, Subjects) -> member(Subject, Subjects) ; true ).

tabulate(Name/Arity) :-
    ( tabled(Name/Arity, Head) -> true ; functor(Head, Name, Arity) ),
    callable_as(Head, min, program:Modes),
    ( Modes =.. [_|Arguments], maplist(var, Arguments) -> indicator(Modes, Spec) ; Spec = Modes ),
    table(program:Spec).

%!  callable_as(+Goal, ?Stamp, -Stored)
%   The goal under its alias and in its module, with Stamp as a last argument if it reads dated rows.
callable_as(Goal, Stamp, Module:Stored) :-
    indicator(Goal, Indicator),
    ( is_rule(Indicator) -> Module = program ; Module = facts ),
    ( is_dated(Indicator) -> extended(Goal, [Stamp], Full) ; Full = Goal ),
    aliased(Full, Stored).

%!  guarded(+Goal, +Place, -Safe)
%   The goal, with each call that is not allowed replaced by an exception.
guarded(Goal, Place, run(Place, Goal)) :- var(Goal), !.
guarded(Goal, _, type_error(callable, Goal)) :- \+ callable(Goal), !.
guarded(!, _, !) :- !.
guarded(_:Goal, Place, Safe) :- !, guarded(Goal, Place, Safe).
guarded(_^Goal, Place, Safe) :- !, guarded(Goal, Place, Safe).
guarded(Goal, Place, Safe) :-
    Goal =.. [Name, Left, Right],
    memberchk(Name, [',', ;, ->, *->]),
    !,
    guarded(Left, Place, First),
    guarded(Right, Place, Second),
    Safe =.. [Name, First, Second].
guarded(catch(Goal, Ball, Recovery), Place, recover(First, Ball, Second)) :- !,
    guarded(Goal, Place, First),
    guarded(Recovery, Place, Second).
guarded(throw(Ball), _, throw(thrown(Ball))) :- !.
guarded(phrase(Body, List), Place, parse(Place, Body, List, [])) :- !.
guarded(phrase(Body, List, Rest), Place, parse(Place, Body, List, Rest)) :- !.
guarded(Goal, Place, Safe) :- Goal =.. [call, Closure|More], !, Safe =.. [run, Place, Closure|More].
guarded(Goal, Place, Safe) :- kind_of(Goal, Kind), guarded(Kind, Goal, Place, Safe), !.

guarded(_, Goal, Place, Safe) :- reads_dated(Goal), refuse(untimely, Goal, Place, Safe).
guarded(column, Goal, Place, Safe) :-
    indicator(Goal, Column),
    \+ calls(_, Column, _, _),
    refuse(hidden, Goal, Place, Safe).
guarded(column, Goal, _, Safe) :- callable_as(Goal, _, Safe).
guarded(rule, Goal, _, Safe) :- callable_as(Goal, _, Safe).
guarded(fact, Goal, _, Safe) :- callable_as(Goal, _, Safe).
guarded(empty, _, _, fail).
guarded(prints, _, _, true).
guarded(refused(Why), Goal, Place, Safe) :- refuse(Why, Goal, Place, Safe).
guarded(builtin(_), Goal, Place, throw(refused(unsafe, Function, Place))) :- unrepeatable(Goal, Function).
guarded(builtin(Shape), Goal, Place, Safe) :-
    Goal =.. [Name|Arguments],
    Shape =.. [_|Marks],
    maplist(guarded_argument(Place), Marks, Arguments, Checked),
    Safe =.. [Name|Checked].

refuse(Why, Goal, Place, throw(refused(Why, Indicator, Place))) :- indicator(Goal, Indicator).

guarded_argument(Place, Mark, Argument, Safe) :-
    (   Mark == (^), nonvar(Argument), Argument = Bound^Goal
    ->  Safe = Bound^Inner, guarded_argument(Place, ^, Goal, Inner)
    ;   ( Mark == 0 ; Mark == (^) ) -> guarded(Argument, Place, Safe)
    ;   integer(Mark) -> Safe = run(Place, Argument)
    ;   Safe = Argument
    ).

% More rows can only add answers to a conjunction or a disjunction, so these alone may read dated rows.
stamped(Goal, Place, Stamp, Stamp, Safe) :- \+ callable(Goal), !, guarded(Goal, Place, Safe).
stamped(!, Place, Stamp, Stamp, throw(refused(untimely, !/0, Place))) :- !.
stamped((Left, Right), Place, Before, After, (First, Second)) :- !,
    stamped(Left, Place, Before, Between, First),
    stamped(Right, Place, Between, After, Second).
stamped((Left ; Right), Place, Before, After, (First ; Second, After = Two)) :- !,
    stamped(Left, Place, Before, One, Inner),
    stamped(Right, Place, Before, Two, Second),
    (   Inner =.. [Arrow, If, Then], memberchk(Arrow, [->, *->])
    ->  First =.. [Arrow, If, (Then, After = One)]
    ;   First = (Inner, After = One)
    ).
stamped(Goal, Place, Before, After, Safe) :-
    Goal =.. [Arrow, If, Then],
    memberchk(Arrow, [->, *->]),
    !,
    guarded(If, Place, Test),
    stamped(Then, Place, Before, After, Inner),
    Safe =.. [Arrow, Test, Inner].
stamped(Goal, _, Before, After, (Stored, later(Before, Own, After))) :- reads_dated(Goal), !,
    callable_as(Goal, Own, Stored).
stamped(Goal, Place, Stamp, Stamp, Safe) :- guarded(Goal, Place, Safe).

later(always, Stamp, Stamp) :- !.
later(Stamp, always, Stamp) :- !.
later(at(Time, Row), at(Other, Else), Stamp) :-
    (   Time < Other -> Stamp = at(Other, Else)
    ;   ( Time > Other ; Row == Else ) -> Stamp = at(Time, Row)
    ;   Stamp = at(Time, several(rows))
    ).

% A goal that is put together while the program runs passes the same guard.
run(Place, Goal) :- run_with(Place, Goal, []).
run(Place, Goal, A) :- run_with(Place, Goal, [A]).
run(Place, Goal, A, B) :- run_with(Place, Goal, [A, B]).
run(Place, Goal, A, B, C) :- run_with(Place, Goal, [A, B, C]).
run(Place, Goal, A, B, C, D) :- run_with(Place, Goal, [A, B, C, D]).
run(Place, Goal, A, B, C, D, E) :- run_with(Place, Goal, [A, B, C, D, E]).

run_with(Place, Closure, More) :-
    extended(Closure, More, Goal),
    must_be(callable, Goal),
    guarded(Goal, Place, Safe),
    call(Safe).

parse(Place, Body, List, Rest) :-
    must_be(callable, Body),
    dcg_translate_rule((phrase --> Body), (phrase(List, Rest) :- Goal)),
    run(Place, Goal).

% A program may catch its own errors, but not a refusal or the end of a budget.
recover(Goal, Ball, Recovery) :-
    catch(Goal, Caught, ( catchable(Caught, Ball) -> call(Recovery) ; throw(Caught) )).

catchable(thrown(Ball), Ball).
catchable(error(Kind, Context), error(Kind, Context)) :- Kind \= resource_error(_).
