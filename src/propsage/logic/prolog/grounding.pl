/* Finds the ground answers of the usable predicates, within the budget. */

:- module(grounding, [ground_all/1, outcome/2, comparison/4, has_several_inputs/1, spend_facts/2]).
:- use_module(library(apply)).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(library(pairs)).
:- use_module(library(terms), [term_size/2]).
:- use_module(analysis).
:- use_module(channel).
:- use_module(declarations).
:- use_module(domains).
:- use_module(guard).
:- use_module(precomputed).
:- use_module(reader).
:- use_module(saturation).

:- dynamic
    outcome/2,      % Indicator, derived(Calls) | left(Code, Subject) | failed(Code, Subject, Place)
    comparison/4,   % Indicator, Origins, Example, Position-Value for an output or 0-true: see compare_arguments/1
    mistyped/1.     % Indicator

rounds(3).  % how often rules are called on constants that other rules made

ground_all(Usable) :-
    forall(is_rule(Indicator), install(Indicator)),
    partition(is_ignored, Usable, Ignored, Wanted),
    forall(member(Indicator, Ignored), assertz(outcome(Indicator, left(ignored, "")))),
    include(is_rule, Wanted, Rules),
    skip_precomputed(Rules),
    partition(has_several_inputs, Rules, Late, Early),  % the others' answers are what several inputs are drawn from
    append(Early, Late, Ordered),
    rounds(Rounds),
    forall(( between(1, Rounds, _), member(Indicator, Ordered), is_due(Indicator) ), derive(Indicator)),
    forall(( member(Indicator, Rules), is_due(Indicator) ), note_at_rule(growing, Indicator)),
    compare_arguments(Wanted),
    forall(( mistyped(Indicator), outcome(Indicator, derived(_)) ), note_at_rule(mistyped, Indicator)).

note_at_rule(Code, Indicator) :- place_of(Indicator, Place), note(Code, Place, Indicator).

has_several_inputs(Indicator) :- job(within_examples, true), once(input_types(Indicator, _, _)).

% A rule is due if it has not run, or if there are more constants to call it on.
is_due(Indicator) :- \+ outcome(Indicator, _), !.
is_due(Indicator) :-
    outcome(Indicator, derived(Calls)),
    member(Positions-Before, Calls),
    candidates(Indicator, Positions, Candidates),
    candidates_size(Candidates, Now),
    Now \== Before,
    !.

derive(Indicator) :-
    forall(answers(Indicator, Old), ( length(Old, Count), Refund is -Count, spend_facts(Refund, _) )),
    (   refusal(Indicator, Outcome)
    ->  true
    ;   supervised(Indicator, derive_in_each_mode(Indicator), Outcome)
    ),
    set_outcome(Indicator, Outcome).

set_outcome(Indicator, Outcome) :-
    ( Outcome = failed(_, _, _) -> abolish_module_tables(program) ; true ),
    ( Outcome = derived(_) -> true ; retractall(answers(Indicator, _)) ),
    retractall(outcome(Indicator, _)),
    assertz(outcome(Indicator, Outcome)).

%!  supervised(+Indicator, +Goal, -Outcome)
%   Calls Goal for its outcome. Whatever it throws, and the end of the budget, become the outcome instead.
supervised(Indicator, Goal, Outcome) :-
    place_of(Indicator, File:Line),
    spell(Indicator, Subject),
    tell_python(_{event: start, file: File, line: Line, subject: Subject}),
    catch(within_deadline(call(Goal, Outcome)), Ball, failure(Ball, File:Line, Outcome)).

% Told before the rule runs, so that it does not depend on which branch the data happens to take.
refusal(Indicator, failed(Why, Name/Arity, Place)) :-
    ( Caller = Indicator ; reaches(Indicator, Caller) ),
    calls(Caller, Name/Arity, Context, Place),
    functor(Goal, Name, Arity),
    (   Name == !
    ->  is_dated(Caller), Why = untimely
    ;   is_dated(Name/Arity)
    ->  Context \== plain, Why = untimely
    ;   Name \== call, kind_of(Goal, refused(Why))
    ),
    !.

% What stops the whole job.
failure(refused(Why, Subject, Place), _, failed(Why, Subject, Place)) :- !.
failure(time_limit_exceeded, Place, failed(seconds, "", Place)) :- !.
failure(time_limit_exceeded(_), Place, failed(seconds, "", Place)) :- !.
failure(over(Budget), Place, failed(Budget, "", Place)) :- !.
failure(error(resource_error(tripwire(Wire, _)), _), Place, failed(Budget, "", Place)) :- !,
    ( Wire == max_answers_for_subgoal -> Budget = facts ; Budget = endless ).
failure(error(resource_error(_), _), Place, failed(memory, "", Place)) :- !.
failure(Ball, Place, failed(error, Ball, Place)).

% What only leaves one predicate out. Anything else is thrown again.
omission(unbound, left(unbound, "")) :- !.
omission(error(instantiation_error, _), left(unbound, "")) :- !.
omission(error(Kind, _), left(error, Kind)) :- Kind \= resource_error(_), !.
omission(thrown(Ball), left(error, Ball)) :- !.
omission(Ball, _) :- throw(Ball).

%!  derive_in_each_mode(+Indicator, -Outcome)
%   Records the answers of all its modes together. The rule is left out only if none of them works.
derive_in_each_mode(Indicator, Outcome) :-
    findall(Attempts, distinct(Attempts, attempts(Indicator, Attempts)), Modes),
    maplist(first_success(Indicator), Modes, Results),
    convlist([found(Call, Own), Call-Own]>>true, Results, Successes),
    (   Successes == []
    ->  last(Results, Outcome)
    ;   pairs_keys_values(Successes, Calls, Sets),
        ord_union(Sets, Answers),
        length(Answers, Count),
        spend_facts(Count, Room),
        ( Room >= 0 -> true ; throw(over(facts)) ),
        ( memberchk([]-_, Calls) -> How = free ; How = bound ),
        record_answers(Indicator, How, Answers),
        forget_contexts(Indicator),
        Outcome = derived(Calls)
    ).

%!  attempts(+Indicator, -Attempts)
%   For each mode in turn, the sets of positions to bind, fewest first.
attempts(Indicator, [[]]) :- is_dated(Indicator), !.
attempts(Indicator, Attempts) :-
    findall(Position, needs_bound(Indicator, Position), Positions),
    sort(Positions, Needed),
    inputs(Indicator, Inputs),
    attempts(Indicator, Inputs, Needed, Tries),
    list_to_set(Tries, Attempts).

attempts(Name/Arity, [], Needed, Tries) :- !,
    findall(Position, ( between(1, Arity, Position), once(value_source(Name/Arity, Position, _)) ), Traced),
    ord_intersection(Traced, [1], Subject),
    ord_union(Needed, Subject, More),
    ord_union(Needed, Traced, Most),
    ( stops_at_first(Name/Arity) -> Tries = [More, Most] ; Tries = [Needed, More, Most] ).
attempts(Indicator, Inputs, _, [Inputs]) :- stops_at_first(Indicator), !.
% Left unbound, the inputs of a rule that compares two atoms would range over every pair of atoms.
attempts(_, Inputs, _, [Inputs]) :- job(within_examples, true), Inputs = [_, _|_], !.
attempts(_, Inputs, Needed, [Fewest, Inputs]) :- ord_intersection(Needed, Inputs, Fewest).

first_success(Indicator, [Positions|Rest], Result) :-
    catch(attempt(Indicator, Positions, First), Ball, omission(Ball, First)),
    ( First = left(_, _), Rest \== [] -> first_success(Indicator, Rest, Result) ; Result = First ).

%!  attempt(+Indicator, +Positions, -found(Positions-Size, Answers))
%   Calls the rule on each candidate for the arguments at Positions.
attempt(Indicator, Positions, found(Positions-Size, Answers)) :-
    ( candidates(Indicator, Positions, Candidates) -> true ; throw(unbound) ),
    candidates_size(Candidates, Size),
    query(Indicator, Positions, Tuple, Answer, Goal),
    distinct_answers(Answer, ( candidate(Candidates, Tuple), Goal ), Answers).

%!  candidates(+Indicator, +Positions, -Candidates)
%   Several typed inputs are tried where they meet in an example. Otherwise every combination of constants is.
candidates(Indicator, Positions, meeting(Inputs)) :-
    job(within_examples, true),
    target(_),
    setof(Types, input_types(Indicator, Positions, Types), Modes),
    !,
    maplist(meeting_inputs, Modes, Inputs).
candidates(Indicator, Positions, product(Domains)) :- maplist(domain(Indicator), Positions, Domains).

candidate(meeting(Inputs), Tuple) :- member(OfMode, Inputs), meeting(OfMode, Tuple).
candidate(product(Domains), Tuple) :- maplist(member, Tuple, Domains).

candidates_size(meeting(Inputs), Size) :- maplist(meeting_size, Inputs, Size).
candidates_size(product(Domains), Size) :- maplist(length, Domains, Size).

%!  query(+Indicator, +Positions, -Tuple, -Answer, -Goal)
%   Goal proves the arguments in Answer, once Tuple has bound those at Positions. A dated answer ends with its stamp.
query(Name/Arity, Positions, Tuple, Answer, Goal) :-
    length(Arguments, Arity),
    Head =.. [Name|Arguments],
    maplist(argument_at(Head), Positions, Tuple),
    callable_as(Head, Stamp, Call),
    ( is_dated(Name/Arity) -> append(Arguments, [Stamp], Answer) ; Answer = Arguments ),
    (   Positions == []
    ->  Goal = Call
    ;   Goal = catch(Call, error(Kind, Context), unsuitable_input(Name/Arity, error(Kind, Context)))
    ).

argument_at(Head, Position, Argument) :- arg(Position, Head, Argument).

% An input of the wrong type, or one that divides by zero, makes that one call false.
unsuitable_input(Indicator, Error) :-
    (   Error = error(type_error(_, _), _) -> true
    ;   Error = error(evaluation_error(_), _), job(within_examples, true) -> true
    ;   throw(Error)
    ),
    \+ mistyped(Indicator),
    assertz(mistyped(Indicator)),
    fail.

%!  distinct_answers(?Answer, +Goal, -Answers)
%   As setof/3, but it throws as soon as an answer is not ground, is too large, or is one too many for the budget.
distinct_answers(Answer, Goal, Answers) :-
    spend_facts(0, Room),
    largest_term(Stated),
    Largest is 4000 + 4 * Stated,  % cells
    trie_new(Seen),
    findall(Answer,
            ( Goal,
              ( ground(Answer) -> true ; throw(unbound) ),
              ( term_size(Answer, Size), Size =< Largest, acyclic_term(Answer) -> true ; throw(over(endless)) ),
              trie_insert(Seen, Answer),
              trie_property(Seen, value_count(Count)),
              ( Count =< Room -> true ; throw(over(facts)) ) ),
            Unsorted),
    trie_destroy(Seen),
    sort(Unsorted, Answers).

%!  spend_facts(+Facts, -Room)
%   Counts Facts against the budget. Room is what is left, and is negative once it is exceeded.
spend_facts(Facts, Room) :-
    flag(facts, Used, Used + Facts),
    job(facts, Budget),
    Room is Budget - Used - Facts.

%!  compare_arguments(+Indicators)
%   In an example such as beats(A, B), one input may come from A and another from B. Such an answer is kept as a
%   comparison/4 of that example. As a fact, it would show in the graph which other examples had been asked about.
compare_arguments(Indicators) :-
    include(can_compare, Indicators, Comparing),
    (   Comparing == []
    ->  true
    ;   argument_contexts(Contexts),
        forall(member(Indicator, Comparing),
               ( supervised(Indicator, compare_with(Indicator, Contexts), Outcome),
                 ( Outcome == compared -> true ; set_outcome(Indicator, Outcome) ) ))
    ).

can_compare(Indicator) :-
    target(_/Arity),
    Arity > 1,
    has_several_inputs(Indicator),
    ( is_rule(Indicator) -> outcome(Indicator, derived(_)) ; defined(Indicator, _) ).

compare_with(Indicator, Contexts, Outcome) :-
    catch(( distinct_answers(Origins-Atom-Output, compares(Indicator, Contexts, Origins, Atom, Output), Rows),
            Outcome = compared ),
          Ball,
          ( omission(Ball, Outcome), Rows = [] )),
    length(Rows, Count),
    spend_facts(Count, _),
    forall(member(Origins-Atom-Output, Rows), assertz(comparison(Indicator, Origins, Atom, Output))).

% An output is kept if it is a number, or if the modes mark it with #.
compares(Indicator, Contexts, Origins, Atom, Output) :-
    distinct(Positions-Types, input_types(Indicator, Positions, Types)),
    query(Indicator, Positions, Tuple, Answer, Goal),
    crossing(Types, Contexts, Origins, Atom, Tuple),
    call(Goal),
    (   Output = 0-true
    ;   nth1(Position, Answer, Value),
        \+ memberchk(Position, Positions),
        ( number(Value) -> true ; atomic(Value), is_value(Indicator, Position) ),
        Output = Position-Value
    ).
