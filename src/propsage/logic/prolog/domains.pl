/* The constants of each type and argument. A rule is tried on them where it cannot bind an argument for itself. */

:- module(domains, [domain/3, type_domain/2, given_constants/2, constants/2, answers/2, record_answers/3]).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(analysis).
:- use_module(declarations).
:- use_module(reader).

:- dynamic
    answers/2,  % Indicator, sorted lists of arguments
    derived/3,  % Type, free | bound (whether the rule was given inputs), sorted constants from its answers
    cached/2.   % Goal, its one result

%!  cache(+Goal, -Set)
%   Calls Goal once with one more argument, and remembers that result. Tabling cannot do this: the limit on the size of
%   a tabled answer, which stops endless rules, would also refuse a long list of constants.
cache(Goal, Set) :-
    (   cached(Goal, Known)
    ->  Set = Known
    ;   call(Goal, Set),
        assertz(cached(Goal, Set))
    ).

%!  domain(+Indicator, +Position, -Constants)
%   The constants of the argument's declared types. With no type, those of the stated facts that its values come from.
%   Fails if neither is known.
domain(Indicator, Position, Constants) :-
    (   type_of(Indicator, Position, _)
    ->  findall(Set, ( distinct(Type, type_of(Indicator, Position, Type)), type_domain(Type, Set) ), Sets)
    ;   findall(Set, ( value_source(Indicator, Position, Source), from_source(Source, Set) ), Sets),
        Sets \== []
    ),
    ord_union(Sets, Constants).

from_source(constant(Constant), [Constant]).
from_source(Indicator-Position, Set) :-
    (   type_of(Indicator, Position, Type) -> type_domain(Type, Set)
    ;   column(Indicator, _, _) -> constants(Indicator-Position, Set)
    ;   cache(of_same_kind(Indicator-Position), Set)
    ).

%!  type_domain(+Type, -Constants)
%   The constants of a type in the facts, the examples and the answers so far.
type_domain(Type, Constants) :- stated_or_derived(Type, _, Constants).

%!  given_constants(+Type, -Constants)
%   As type_domain/2, without the constants that rules made from inputs.
given_constants(Type, Constants) :- stated_or_derived(Type, free, Constants).

stated_or_derived(Type, Call, Constants) :-
    cache(stated_of_type(Type), Stated),
    findall(Set, derived(Type, Call, Set), Sets),
    ord_union([Stated|Sets], Constants).

stated_of_type(Type, Constants) :-
    findall(Set, ( stated_argument(Indicator-Position),
                   ( Indicator == Type/1 -> true ; once(type_of(Indicator, Position, Type)) ),
                   constants(Indicator-Position, Set) ),
            Sets),
    ord_union(Sets, Constants).

% Two arguments are of one kind if a name stands in both. Numbers coincide too easily, so only a first one counts.
of_same_kind(Argument, Constants) :-
    constants(Argument, Own),
    findall(Set, ( stated_argument(Other),
                   constants(Other, Set),
                   ord_intersection(Own, Set, Shared),
                   once(( member(Constant, Shared), ( \+ number(Constant) ; Other = _-1 ) )) ),
            Sets),
    ord_union([Own|Sets], Constants).

% Dated rows are left out, or a constant from the future could turn up in a fact that has no time.
stated_argument(Name/Arity-Position) :-
    ( distinct(Name/Arity, fact_file(Name/Arity, _)) ; target(Name/Arity) ),
    \+ ( Unstamped is Arity - 1, column(Name/Unstamped, dated, _) ),
    between(1, Arity, Position).

%!  constants(+Indicator-Position, -Set)
%   The constants in one argument of the stated facts, or of the examples.
constants(Argument, Set) :- cache(collect_constants(Argument), Set).

collect_constants(Indicator-Position, Set) :-
    (   target(Indicator)
    ->  findall(Constant, ( example(Atom, _, _), arg(Position, Atom, Constant) ), Constants)
    ;   findall(Constant, ( stated(Indicator, Arguments), nth1(Position, Arguments, Constant) ), Constants)
    ),
    sort(Constants, Set).

%!  record_answers(+Indicator, +Call, +Answers)
%   Keeps a rule's answers, and adds their constants to the declared types. Call is `free` or `bound`.
record_answers(Indicator, Call, Answers) :-
    retractall(answers(Indicator, _)),
    assertz(answers(Indicator, Answers)),
    forall(distinct(Position-Type, type_of(Indicator, Position, Type)),
           ( findall(Constant, ( member(Answer, Answers), nth1(Position, Answer, Constant) ), Constants),
             sort(Constants, Set),
             assertz(derived(Type, Call, Set)) )).
