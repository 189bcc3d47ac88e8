/* Which constants meet in one example, found as Aleph's saturation finds them.

   A subject is a constant that an example could be about, whether or not one is. Its context holds what the modes
   reach from it, from inputs to outputs, as a list of Type-Constants. A rule with several inputs is tried on the tuples
   that lie in one context, so its work follows the size of each example and does not depend on who is asked about. */

:- module(saturation,
          [ input_types/3, meeting_inputs/2, meeting/2, meeting_size/2, forget_contexts/1,
            argument_contexts/1, crossing/5
          ]).
:- use_module(library(aggregate)).
:- use_module(library(apply)).
:- use_module(library(assoc)).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(library(pairs)).
:- use_module(analysis).
:- use_module(declarations).
:- use_module(domains).
:- use_module(reader).

:- table subject_type/2, link/3, distance(_, _, min).

%!  input_types(+Indicator, ?Positions, -Types)
%   The types of several inputs of one mode. If Positions is given, a mode with no input may also supply their types.
input_types(Indicator, Positions, Types) :-
    mode_of(Indicator, Mode),
    mode_inputs(Mode, Inputs),
    ( Inputs == [], nonvar(Positions) -> true ; Positions = Inputs ),
    Positions = [_, _|_],
    maplist(type_at(Mode), Positions, Types).

type_at(Mode, Position, Type) :- nth1(Position, Mode, _-Type), Type \== [].

%!  subject_type(?Position, ?Type)
%   The types of the target's arguments. If it has no mode, they are the input types that hold its constants.
subject_type(Position, Type) :-
    target(Target),
    mode_of(Target, Mode),
    nth1(Position, Mode, Sign-Type),
    Sign \== (#),
    Type \== [].
subject_type(Position, Type) :-
    target(Name/Arity),
    \+ mode_of(Name/Arity, _),
    between(1, Arity, Position),
    constants(Name/Arity-Position, Asked),
    distinct(Type, ( mode_of(_, Mode), member((+)-Type, Mode) )),
    given_constants(Type, Constants),
    ord_intersect(Asked, Constants).

%!  link(?Indicator, -Inputs, -Outputs)
%   A mode that leads from some constants to others, each side as Position-Type. With no input, any argument may lead.
link(Indicator, Inputs, Outputs) :-
    usable(Usable),
    mode_of(Indicator, Mode),
    defined(Indicator, _),
    \+ is_ignored(Indicator),
    ( is_rule(Indicator) -> memberchk(Indicator, Usable) ; true ),
    findall(Position-Type, nth1(Position, Mode, (+)-Type), Declared),
    findall(Position-Type, ( nth1(Position, Mode, (-)-Type), Type \== [] ), Others),
    (   Declared == []
    ->  select(Input, Others, Outputs), Inputs = [Input]
    ;   Inputs = Declared, Outputs = Others
    ),
    Outputs \== [].

%!  distance(+From, ?To, -Steps)
%   The fewest links that lead from one type to another.
distance(From, From, 0).
distance(From, To, Steps) :-
    link(_, Inputs, Outputs),
    foldl(farthest(From), Inputs, 0, Before),
    member(_-To, Outputs),
    Steps is Before + 1.

farthest(From, _-Type, Before, After) :-
    distance(From, To, Steps),
    To == Type,
    After is max(Before, Steps).

is_reached(Position, Type) :- subject_type(Position, From), distance(From, To, _), To == Type.

%!  indexed_links(-Links)
%   Each link with its facts so far, indexed by the input that has most values.
indexed_links(Links) :-
    findall(link(Indicator, Inputs, Outputs), link(Indicator, Inputs, Outputs), Plain),
    maplist(indexed, Plain, Links).

indexed(link(Indicator, Inputs, Outputs), link(KeyType, Index, OtherInputs, Outputs)) :-
    (   is_rule(Indicator)
    ->  ( answers(Indicator, Rows) -> true ; Rows = [] )
    ;   findall(Row, stated(Indicator, Row), Rows)
    ),
    map_list_to_pairs(count_values(Rows), Inputs, Counted),
    max_member(_-(Key-KeyType), Counted),
    selectchk(Key-KeyType, Inputs, OtherInputs),
    map_list_to_pairs(nth1(Key), Rows, Pairs),
    grouped(Pairs, Groups),
    ord_list_to_assoc(Groups, Index).

count_values(Rows, Position-_, Count) :-
    maplist(nth1(Position), Rows, Values),
    sort(Values, Distinct),
    length(Distinct, Count).

grouped(Pairs, Groups) :- keysort(Pairs, Sorted), group_pairs_by_key(Sorted, Groups).

%!  saturate(+Links, +Depth, +Type-Subject, -Context)
%   Follows the links for Depth steps, and further only as far as it takes to reach each type at all.
saturate(Links, Depth, From-Subject, Context) :- saturate(Links, From, Depth, 1, [From-[Subject]], Context).

saturate(Links, From, Depth, Step, Before, Context) :-
    findall(Type, ( distance(From, Type, Steps), Step =< max(Depth, Steps) ), Wanted),
    findall(Type-Constant,
            ( in_context(Before, Type, Constant) ; output(Links, Wanted, Before, Type, Constant) ),
            Pairs),
    sort(Pairs, Distinct),
    group_pairs_by_key(Distinct, After),
    (   After == Before
    ->  Context = Before
    ;   Next is Step + 1,
        saturate(Links, From, Depth, Next, After, Context)
    ).

in_context(Context, Type, Constant) :- member(Type-Constants, Context), member(Constant, Constants).

output(Links, Wanted, Context, Type, Constant) :-
    member(link(KeyType, Index, OtherInputs, Outputs), Links),
    member(Position-Type, Outputs),
    memberchk(Type, Wanted),
    in_context(Context, KeyType, Key),
    get_assoc(Key, Index, Rows),
    member(Row, Rows),
    maplist(has_input(Context, Row), OtherInputs),
    nth1(Position, Row, Constant).

has_input(Context, Row, Position-Type) :-
    nth1(Position, Row, Constant),
    memberchk(Type-Constants, Context),
    ord_memberchk(Constant, Constants).

%!  contexts(-Contexts)
%   The distinct contexts of all subjects. They are kept until forget_contexts/1 hears of a link's new answers.
contexts(Contexts) :- nb_current(contexts, kept(Contexts)), !.
contexts(Contexts) :-
    variable_depth(Layers),
    Depth is Layers - 1,  % the last layer's outputs are nobody's inputs
    indexed_links(Links),
    findall(Context, ( distinct(Type, subject_type(_, Type)),
                       given_constants(Type, Subjects),
                       member(Subject, Subjects),
                       saturate(Links, Depth, Type-Subject, Context) ),
            All),
    sort(All, Contexts),
    nb_setval(contexts, kept(Contexts)).

forget_contexts(Indicator) :-
    (   ( link(Indicator, _, _) ; type_of(Indicator, _, Type), subject_type(_, Type) )
    ->  nb_setval(contexts, stale)
    ;   true
    ).

%!  meeting_inputs(+Types, -Inputs)
%   What meeting/2 draws on. A type that no mode leads to, such as a list of thresholds, belongs to every example.
meeting_inputs(Types, inputs(Sources, Contexts)) :-
    maplist(source, Types, Sources),
    contexts(Contexts).

source(Type, within(Type)) :- is_reached(_, Type), !.
source(Type, among(Constants)) :- type_domain(Type, Constants).

%!  meeting(+Inputs, -Tuple)
%   Each tuple of constants that lie in one context, once.
meeting(inputs([], _), []).
meeting(inputs([among(Constants)|Sources], Contexts), [Constant|Tuple]) :-
    member(Constant, Constants),
    meeting(inputs(Sources, Contexts), Tuple).
meeting(inputs([within(Type)|Sources], Contexts), [Constant|Tuple]) :-
    foldl(key_by_constants(Type), Contexts, Pairs, []),
    grouped(Pairs, Groups),
    member(Constant-Shared, Groups),
    meeting(inputs(Sources, Shared), Tuple).

% A difference list of Constant-Context. findall/3 would copy the context for each constant.
key_by_constants(Type, Context, Pairs, Rest) :-
    ( memberchk(Type-Constants, Context) -> foldl(key(Context), Constants, Pairs, Rest) ; Pairs = Rest ).

key(Context, Constant, [Constant-Context|Rest], Rest).

%!  meeting_size(+Inputs, -Sizes)
%   How many constants each input draws on, which grows whenever there are new tuples.
meeting_size(inputs(Sources, Contexts), Sizes) :- maplist(source_size(Contexts), Sources, Sizes).

source_size(_, among(Constants), Size) :- length(Constants, Size).
source_size(Contexts, within(Type), Size) :-
    aggregate_all(sum(Count), ( member(Context, Contexts), memberchk(Type-Own, Context), length(Own, Count) ), Size).

%!  argument_contexts(-Contexts)
%   For each Type-Constant among the examples' arguments, the nearest constants of every type.
argument_contexts(Contexts) :-
    findall(Type-Subject, ( subject_type(Position, Type), example(Atom, _, _), arg(Position, Atom, Subject) ), All),
    sort(All, Subjects),
    indexed_links(Links),
    maplist(saturate(Links, 0), Subjects, Reached),
    pairs_keys_values(Pairs, Subjects, Reached),
    ord_list_to_assoc(Pairs, Contexts).

%!  crossing(+Types, +Contexts, -Origins, -Atom, -Tuple)
%   Each tuple that meets only in an example, as it draws on several of its arguments. Origins gives the argument that
%   each input comes from, or `any` for a type that belongs to every example.
crossing(Types, Contexts, Origins, Atom, Tuple) :-
    maplist(source, Types, Sources),
    maplist(origin, Sources, Origins),
    include(integer, Origins, Arguments),
    sort(Arguments, [_, _|_]),
    example(Atom, _, _),
    maplist(drawn(Contexts, Atom), Sources, Origins, Tuple).

origin(among(_), any).
origin(within(Type), Position) :- distinct(Position, is_reached(Position, Type)).

drawn(_, _, among(Constants), any, Constant) :- member(Constant, Constants).
drawn(Contexts, Atom, within(Type), Position, Constant) :-
    arg(Position, Atom, Subject),
    subject_type(Position, From),
    get_assoc(From-Subject, Contexts, Context),
    in_context(Context, Type, Constant).
