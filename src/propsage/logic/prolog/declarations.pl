/* What the files say about the task: its target and examples, the usable predicates, and their types and inputs. */

:- module(declarations, [settle_task/0, target/1, usable/1, is_listed/1, type_of/3, is_value/2, inputs/2, column/3]).
:- use_module(library(lists)).
:- use_module(library(apply)).
:- use_module(channel).
:- use_module(reader).

:- dynamic
    target/1,
    shape/2,    % Indicator, a Sign-Type for each argument
    column/3.   % Indicator, plain | dated | refused(Why), Types: a table's column, as Python offers it

settle_task :-
    job(columns, Columns),
    maplist(add_column, Columns),
    forall(distinct(Indicator-Shape, declared_shape(Indicator, Shape)), assertz(shape(Indicator, Shape))),
    ( Columns == [], find_target(Target) -> assertz(target(Target)), gather_examples(Target) ; true ),
    forall(denial(Goal, _, Place), ( indicator(Goal, Indicator), note(directive, Place, Indicator) )).

add_column([Name, Kind, Types]) :-
    length(Types, Arity),
    ( memberchk(Kind, [plain, dated]) -> Use = Kind ; Use = refused(Kind) ),
    ( defined(Name/Arity, Place) -> stop(redefined, Place, Name/Arity) ; true ),
    assertz(column(Name/Arity, Use, Types)).

declared_shape(Indicator, Shape) :-
    declared(mode(_, Mode), _),
    indicator(Mode, Indicator),
    Mode =.. [_|Arguments],
    maplist(argument_shape, Arguments, Shape).
declared_shape(Name/Arity, Shape) :-
    declared(type(Name, Tuple), _),
    comma_list(Tuple, Types),
    length(Types, Arity),
    (   declared(direction(Name, Given), _), comma_list(Given, Directions), length(Directions, Arity)
    ->  true
    ;   length(Directions, Arity)
    ),
    maplist([Direction, Type, Sign-Type]>>( Direction == in -> Sign = (+) ; Sign = (-) ), Directions, Types, Shape).

argument_shape(Argument, Sign-Type) :-
    (   compound(Argument), Argument =.. [Sign, Type], memberchk(Sign, [+, -, #]), atom(Type)
    ->  true
    ;   Sign = (-), Type = []
    ).

type_of(Indicator, Position, Type) :-
    ( column(Indicator, _, Types), nth1(Position, Types, Type), Type \== null
    ; shape(Indicator, Shape), nth1(Position, Shape, _-Type), Type \== []
    ).

%!  is_value(+Indicator, +Position)
%   Every mode marks the argument with #.
is_value(Indicator, Position) :-
    once(shape(Indicator, _)),
    forall(shape(Indicator, Shape), nth1(Position, Shape, (#)-_)).

%!  inputs(+Indicator, -Positions)
%   The inputs of the mode that has fewest.
inputs(Indicator, Positions) :-
    aggregate_all(min(Count, Inputs),
                  ( shape(Indicator, Shape), findall(At, nth1(At, Shape, (+)-_), Inputs), length(Inputs, Count) ),
                  min(_, Positions)),
    Positions \== [].

find_target(Name/Arity) :- job(target, [Name, Arity]), !.
find_target(Target) :- example(Atom, _, _), !, indicator(Atom, Target).
find_target(Target) :- head(Target), defined(Target, _), !.
find_target(Target) :- head(Target), !.
find_target(Target) :- denial(Atom, _, _), compound(Atom), indicator(Atom, Target), fact_file(Target, _), !.

head(Indicator) :- declared(mode(head, Mode), _), indicator(Mode, Indicator).
head(Name/Arity) :- declared(head_pred(Name, Arity), _).

% As in Progol, the target's facts are positive examples and its denials negative ones, unless examples come apart.
gather_examples(Target) :-
    (   example(Atom, _, Place), \+ indicator(Atom, Target)
    ->  indicator(Atom, Other), spell(Other, Found), spell(Target, Wanted),
        format(string(Subject), "~s, and the target is ~s", [Found, Wanted]),
        stop(other_target, Place, Subject)
    ;   true
    ),
    Target = Name/Arity,
    functor(Denied, Name, Arity),
    forall(( clause(denial(Denied, Sign, Place), true, Clause), ground(Denied) ),
           ( erase(Clause), assertz(example(Denied, Sign, Place)) )),
    forall(( stated(Target, Arguments), Fact =.. [Name|Arguments], file_of(Fact, File) ),
           assertz(example(Fact, stated, File:0))),
    (   step(Target, Head, Body, Place), \+ ( Body == true, ground(Head) )
    ->  note(target_rule, Place, Target)
    ;   true
    ),
    retractall(step(Target, _, _, _)),
    retractall(leading(Target, _)),
    retractall(fact_file(Target, _)),
    retractall(defined(Target, _)).

%!  usable(-Indicators)
%   Those that determinations list, or else modes or body_pred; or else all.
usable(Indicators) :-
    member(Source, [determined, moded, written]),
    findall(Indicator, ( call(Source, Indicator), \+ target(Indicator) ), Found),
    Found \== [],
    !,
    sort(Found, Indicators).
usable([]).

determined(Indicator) :- target(Target), declared(determination(Target, Indicator), _).

moded(Indicator) :- declared(mode(Side, Mode), _), Side \== head, indicator(Mode, Indicator).
moded(Name/Arity) :- declared(body_pred(Name, Arity), _).

written(Indicator) :- defined(Indicator, _).

is_listed(Indicator) :- once(( determined(Indicator) ; moded(Indicator) )).
