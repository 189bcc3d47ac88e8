/* The constants to try for an argument that a rule cannot bind for itself. */

:- module(domains, [domain/3, learn_constants/2]).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(analysis).
:- use_module(declarations).
:- use_module(reader).

:- dynamic derived/2.  % Type, sorted constants from rules' answers

:- table constants/2, stated_of_type/2, widened/2.

%!  domain(+Indicator, +Position, -Constants)
%   Those of its declared type; or else those that stand where the argument's values stand. Fails if neither is known.
domain(Indicator, Position, Constants) :-
    (   type_of(Indicator, Position, _)
    ->  findall(Set, ( type_of(Indicator, Position, Type), of_type(Type, Set) ), Sets)
    ;   findall(Set, ( feeds(Indicator, Position, Source), from_source(Source, Set) ), Sets),
        Sets \== []
    ),
    ord_union(Sets, Constants).

from_source(constant(Constant), [Constant]).
from_source(Indicator-Position, Set) :-
    (   type_of(Indicator, Position, Type) -> of_type(Type, Set)
    ;   column(Indicator, _, _) -> constants(Indicator-Position, Set)
    ;   widened(Indicator-Position, Set)
    ).

of_type(Type, Set) :- ( stated_of_type(Type, Set) ; derived(Type, Set) ).

stated_of_type(Type, Constants) :-
    findall(Set, ( place(Indicator-Position),
                   ( Indicator == Type/1 -> true ; once(type_of(Indicator, Position, Type)) ),
                   constants(Indicator-Position, Set) ),
            Sets),
    ord_union(Sets, Constants).

% Two arguments are of one kind if a name stands in both. Numbers coincide too easily, and count only as subjects.
widened(Place, Constants) :-
    constants(Place, Own),
    findall(Set, ( place(Other), constants(Other, Set), ord_intersection(Own, Set, Shared),
                   once(( member(Constant, Shared), ( \+ number(Constant) ; Other = _-1 ) )) ),
            Sets),
    ord_union([Own|Sets], Constants).

% Dated rows are left out, or a constant from the future could turn up in a fact that has no time.
place(Name/Arity-Position) :-
    ( distinct(Name/Arity, fact_file(Name/Arity, _)) ; target(Name/Arity) ),
    \+ ( Before is Arity - 1, column(Name/Before, dated, _) ),
    between(1, Arity, Position).

constants(Indicator-Position, Set) :-
    (   target(Indicator)
    ->  findall(Constant, ( example(Atom, _, _), arg(Position, Atom, Constant) ), Found)
    ;   findall(Constant, ( stated(Indicator, Arguments), nth1(Position, Arguments, Constant) ), Found)
    ),
    sort(Found, Set).

learn_constants(Indicator, Answers) :-
    forall(distinct(Position-Type, type_of(Indicator, Position, Type)),
           ( findall(Constant, ( member(Answer, Answers), nth1(Position, Answer, Constant) ), Found),
             sort(Found, Set),
             assertz(derived(Type, Set)) )).
