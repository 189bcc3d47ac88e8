/* What the files say about the task: its target and examples, the usable predicates, and their types and inputs. */

:- module(declarations,
          [ read_task/0, target/1, usable/1, is_listed/1, is_ignored/1, mode_of/2, mode_inputs/2, inputs/2, type_of/3,
            is_value/2, variable_depth/1, column/3
          ]).
:- use_module(library(lists)).
:- use_module(library(apply)).
:- use_module(channel).
:- use_module(reader).

:- dynamic
    target/1,
    mode_of/2,  % Indicator, a Sign-Type for each argument
    column/3.   % Indicator, plain | dated | refused(Why), Types: a table's column, as Python offers it

read_task :-
    job(columns, Columns),
    maplist(add_column, Columns),
    ( job(within_examples, true) -> read_negated_modes ; true ),
    forall(distinct(Indicator-Mode, declared_mode(Indicator, Mode)), assertz(mode_of(Indicator, Mode))),
    (   Columns == [], find_target(Target)
    ->  assertz(target(Target)),
        gather_examples(Target),
        deny_other_classes
    ;   true
    ),
    forall(denial(Goal, _, Place), ( indicator(Goal, Indicator), note(directive, Place, Indicator) )).

add_column([Name, Kind, Types]) :-
    length(Types, Arity),
    ( memberchk(Kind, [plain, dated]) -> Use = Kind ; Use = refused(Kind) ),
    ( defined(Name/Arity, Place) -> stop(redefined, Place, Name/Arity) ; true ),
    assertz(column(Name/Arity, Use, Types)).

% The mode not(short(+car)) makes short/1 usable, as its column says where it is false too.
read_negated_modes :-
    forall(( member(Not, [not, \+]),
             Negated =.. [Not, Atom],
             clause(declared(mode(Side, Negated), Place), true, Clause),
             compound(Atom) ),
           ( erase(Clause),
             assertz(declared(mode(Side, Atom), Place)),
             indicator(Atom, Indicator),
             forall(declared(determination(Target, Not/1), At), assertz(declared(determination(Target, Indicator), At)))
           )),
    forall(member(Not, [not, \+]), retractall(declared(determination(_, Not/1), _))).

declared_mode(Indicator, Mode) :-
    declared(mode(_, Atom), _),
    indicator(Atom, Indicator),
    Atom =.. [_|Arguments],
    maplist(argument_mode, Arguments, Mode).
declared_mode(Name/Arity, Mode) :-
    declared(type(Name, Tuple), _),
    comma_list(Tuple, Types),
    length(Types, Arity),
    (   declared(direction(Name, Given), _), comma_list(Given, Directions), length(Directions, Arity)
    ->  true
    ;   length(Directions, Arity)
    ),
    maplist([Direction, Type, Sign-Type]>>( Direction == in -> Sign = (+) ; Sign = (-) ), Directions, Types, Mode).

argument_mode(Argument, Sign-Type) :-
    (   compound(Argument), Argument =.. [Sign, Type], memberchk(Sign, [+, -, #]), atom(Type)
    ->  true
    ;   Sign = (-), Type = []
    ).

%!  type_of(+Indicator, ?Position, ?Type)
%   A mode or a table's column gives the argument this type.
type_of(Indicator, Position, Type) :-
    ( column(Indicator, _, Types), nth1(Position, Types, Type), Type \== null
    ; mode_of(Indicator, Mode), nth1(Position, Mode, _-Type), Type \== []
    ).

%!  is_value(+Indicator, +Position)
%   Every mode marks the argument with #.
is_value(Indicator, Position) :-
    once(mode_of(Indicator, _)),
    forall(mode_of(Indicator, Mode), nth1(Position, Mode, (#)-_)).

%!  inputs(+Indicator, -Positions)
%   The positions of each mode's inputs in turn, or none if it has no mode. Unless inputs are grounded within examples,
%   only the mode with fewest counts.
inputs(Indicator, Positions) :-
    findall(Inputs, ( mode_of(Indicator, Mode), mode_inputs(Mode, Inputs) ), All),
    (   All == []
    ->  Positions = []
    ;   job(within_examples, true)
    ->  member(Positions, All)
    ;   aggregate_all(min(Count, Inputs), ( member(Inputs, All), length(Inputs, Count) ), min(_, Positions))
    ).

mode_inputs(Mode, Positions) :- findall(Position, nth1(Position, Mode, (+)-_), Positions).

%!  variable_depth(-Layers)
%   Aleph's setting `i`, with its default.
variable_depth(Layers) :- ( setting(i, Depth, _), integer(Depth) -> Layers = Depth ; Layers = 2 ).

% The last value that is set counts.
setting(Name, Value, Place) :-
    findall(Given-At, declared(setting(Name, Given), At), Values),
    last(Values, Value-Place).

is_ignored(Name/Arity) :-
    defined(Name/Arity, _),
    once(( job_lists(ignored, Name/Arity) ; job_lists(ignored, Name) )).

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
    ->  indicator(Atom, Other),
        spell(Other, Given),
        spell(Target, Wanted),
        format(string(Subject), "~s, and the target is ~s", [Given, Wanted]),
        stop(other_target, Place, Subject)
    ;   true
    ),
    Target = Name/Arity,
    functor(Denied, Name, Arity),
    forall(( clause(denial(Denied, Sign, Place), true, Clause), ground(Denied) ),
           ( erase(Clause), assertz(example(Denied, Sign, Place)) )),
    forall(( stated(Target, Arguments), Fact =.. [Name|Arguments], file_of(Fact, File) ),
           assertz(example(Fact, stated, File:0))),
    (   rule_clause(Target, Head, Body, Place), \+ ( Body == true, ground(Head) )
    ->  note(target_rule, Place, Target)
    ;   true
    ),
    retractall(rule_clause(Target, _, _, _)),
    retractall(facts_before_rules(Target, _)),
    retractall(fact_file(Target, _)),
    retractall(defined(Target, _)).

% Aleph's classification trees have no negative examples: each example names its class in the `dependent` argument.
deny_other_classes :-
    (   setting(classes, Classes, Place),
        is_list(Classes),
        setting(dependent, Position, _),
        integer(Position),
        Position > 0,
        \+ ( example(_, Sign, _), memberchk(Sign, [neg, denied]) )
    ->  forall(( example(Atom, pos, At), with_other_class(Atom, Position, Classes, Other), \+ example(Other, pos, _) ),
               assertz(example(Other, neg, At))),
        note(classes, Place, Classes)
    ;   true
    ).

with_other_class(Atom, Position, Classes, Other) :-
    Atom =.. [Name|Arguments],
    nth1(Position, Arguments, _, Rest),
    member(Class, Classes),
    nth1(Position, Replaced, Class, Rest),
    Other =.. [Name|Replaced].

%!  usable(-Indicators)
%   The predicates for the graph: those that determinations list, or else modes or body_pred, or else all.
usable(Indicators) :-
    member(Source, [determined, moded, written]),
    findall(Indicator, ( call(Source, Indicator), \+ target(Indicator) ), Listed),
    Listed \== [],
    !,
    sort(Listed, Indicators).
usable([]).

determined(Indicator) :- target(Target), declared(determination(Target, Indicator), _).

moded(Indicator) :- declared(mode(Side, Mode), _), Side \== head, indicator(Mode, Indicator).
moded(Name/Arity) :- declared(body_pred(Name, Arity), _).

written(Indicator) :- defined(Indicator, _).

is_listed(Indicator) :- once(( determined(Indicator) ; moded(Indicator) )).
