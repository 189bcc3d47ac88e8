/* Finds the ground answers of the usable predicates, within the budgets. */

:- module(grounding, [ground_all/1, outcome/2, answers/2, home/2, charge/2]).
:- use_module(library(apply)).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(library(terms), [term_size/2]).
:- use_module(library(time)).
:- use_module(analysis).
:- use_module(channel).
:- use_module(declarations).
:- use_module(domains).
:- use_module(guard).
:- use_module(reader).

:- dynamic
    outcome/2,  % Indicator, derived(Inputs) | left(Code, Subject) | failed(Code, Subject, Place)
    answers/2,  % Indicator, sorted lists of arguments
    tried/2.    % Indicator, the sizes of the domains that it was last called on

rounds(3).              % how often rules are called on constants that other rules made
largest_answer(4000).   % cells
allowance(200000).      % inferences, to see whether stated facts are just a rule's own answers

ground_all(Usable) :-
    forall(is_rule(Indicator), install(Indicator)),
    partition(is_ignored, Usable, Ignored, Wanted),
    forall(member(Indicator, Ignored), assertz(outcome(Indicator, left(ignored, "")))),
    include(is_rule, Wanted, Rules),
    spare_precomputed(Rules),
    rounds(Rounds),
    forall(( between(1, Rounds, _), member(Indicator, Rules), is_due(Indicator) ), derive(Indicator)),
    forall(( member(Indicator, Rules), is_due(Indicator), home(Indicator, Place) ), note(growing, Place, Indicator)).

is_ignored(Name/Arity) :- defined(Name/Arity, _), ( is_among(ignored, Name/Arity) ; is_among(ignored, Name) ), !.

is_among(Key, Term) :- job(Key, Listed), spell(Term, Text), atom_string(Atom, Text), memberchk(Atom, Listed).

home(Indicator, Place) :- ( step(Indicator, _, Body, Place), Body \== true ; defined(Indicator, Place) ), !.

is_due(Indicator) :- \+ outcome(Indicator, _), !.
is_due(Indicator) :- outcome(Indicator, derived(Inputs)), sizes(Indicator, Inputs, Sizes), \+ tried(Indicator, Sizes).

sizes(Indicator, Inputs, Sizes) :- maplist(domain(Indicator), Inputs, Domains), maplist(length, Domains, Sizes).

derive(Indicator) :-
    home(Indicator, File:Line),
    spell(Indicator, Subject),
    tell_python(_{event: start, file: File, line: Line, subject: Subject}),
    forall(retract(answers(Indicator, Old)), ( length(Old, Count), Back is -Count, charge(Back, _) )),
    (   refusal(Indicator, Outcome)
    ->  true
    ;   attempts(Indicator, Attempts),
        catch(in_time(first_success(Attempts, Indicator, Outcome)), Ball, failure(Ball, File:Line, Outcome))
    ),
    ( Outcome = failed(_, _, _) -> abolish_module_tables(program) ; true ),
    retractall(outcome(Indicator, _)),
    assertz(outcome(Indicator, Outcome)).

in_time(Goal) :-
    job(deadline, Deadline),
    get_time(Now),
    Left is Deadline - Now,
    ( Left > 0 -> call_with_time_limit(Left, Goal) ; throw(over(unreached)) ).

% Told before the rule runs, so that it does not depend on which branch the data happens to take.
refusal(Indicator, failed(Why, Subject, Place)) :-
    ( Caller = Indicator ; reaches(Indicator, Caller) ),
    calls(Caller, Name/Arity, Context, Place),
    functor(Goal, Name, Arity),
    (   Name == !
    ->  is_dated(Caller), Why = untimely
    ;   is_dated(Name/Arity)
    ->  Context \== plain, Why = untimely
    ;   Name \== call, kind_of(Goal, refused(Why))
    ),
    !,
    Subject = Name/Arity.

failure(refused(Why, Subject, Place), _, failed(Why, Subject, Place)) :- !.
failure(time_limit_exceeded, Place, failed(seconds, "", Place)) :- !.
failure(time_limit_exceeded(_), Place, failed(seconds, "", Place)) :- !.
failure(over(Budget), Place, failed(Budget, "", Place)) :- !.
failure(error(resource_error(tripwire(Wire, _)), _), Place, failed(Budget, "", Place)) :- !,
    ( Wire == max_answers_for_subgoal -> Budget = facts ; Budget = endless ).
failure(error(resource_error(_), _), Place, failed(memory, "", Place)) :- !.
failure(Ball, Place, failed(error, Ball, Place)).

%!  attempts(+Indicator, -Attempts)
%   The sets of arguments to bind, fewest first.
attempts(Name/Arity, Attempts) :-
    findall(Position, needs(Name/Arity, Position), Found),
    sort(Found, Needed),
    (   is_dated(Name/Arity)
    ->  Tries = [[]]
    ;   inputs(Name/Arity, Inputs)
    ->  ( commits(Name/Arity) -> Tries = [Inputs] ; ord_intersection(Needed, Inputs, Least), Tries = [Least, Inputs] )
    ;   findall(Position, ( between(1, Arity, Position), once(feeds(Name/Arity, Position, _)) ), Traced),
        ord_intersection(Traced, [1], Subject),
        ord_union(Needed, Subject, More),
        ord_union(Needed, Traced, Most),
        ( commits(Name/Arity) -> Tries = [More, Most] ; Tries = [Needed, More, Most] )
    ),
    list_to_set(Tries, Attempts).

first_success([Inputs|Rest], Indicator, Outcome) :-
    catch(( attempt(Indicator, Inputs), Found = derived(Inputs) ), Ball, setback(Ball, Rest, Found)),
    ( Found = left(_, _), Rest \== [] -> first_success(Rest, Indicator, Outcome) ; Outcome = Found ).

setback(unbound, _, left(unbound, "")) :- !.
setback(error(instantiation_error, _), _, left(unbound, "")) :- !.
setback(error(Kind, _), _, left(error, Kind)) :- Kind \= resource_error(_), !.
setback(thrown(Ball), _, left(error, Ball)) :- !.
setback(Ball, _, _) :- throw(Ball).

attempt(Name/Arity, Inputs) :-
    ( maplist(domain(Name/Arity), Inputs, Domains) -> true ; throw(unbound) ),
    length(Arguments, Arity),
    Head =.. [Name|Arguments],
    callable_as(Head, Stamp, Goal),
    ( is_dated(Name/Arity) -> append(Arguments, [Stamp], Answer) ; Answer = Arguments ),
    charge(0, Room),
    largest_answer(Largest),
    trie_new(Seen),
    Tally = tally(0, 0),
    findall(Answer,
            ( maplist(bind(Head), Inputs, Domains),
              ( Inputs == [] -> Goal ; catch(Goal, error(type_error(_, _), _), ( count(2, Tally, _), fail )) ),
              ( ground(Answer) -> true ; throw(unbound) ),
              ( term_size(Answer, Size), Size =< Largest, acyclic_term(Answer) -> true ; throw(over(endless)) ),
              trie_insert(Seen, Answer),
              count(1, Tally, Count),
              ( Count =< Room -> true ; throw(over(facts)) ) ),
            Found),
    trie_destroy(Seen),
    sort(Found, Answers),
    Tally = tally(Total, Mistyped),
    charge(Total, _),
    ( Mistyped > 0 -> home(Name/Arity, Place), note(mistyped, Place, Name/Arity) ; true ),
    assertz(answers(Name/Arity, Answers)),
    learn_constants(Name/Arity, Answers),
    maplist(length, Domains, Sizes),
    assertz(tried(Name/Arity, Sizes)).

bind(Head, Position, Domain) :- arg(Position, Head, Constant), member(Constant, Domain).

count(Slot, Tally, Count) :- arg(Slot, Tally, Before), Count is Before + 1, nb_setarg(Slot, Tally, Count).

%!  charge(+Facts, -Room)
charge(Facts, Room) :- flag(facts, Used, Used + Facts), job(facts, Budget), Room is Budget - Used - Facts.

%!  spare_precomputed(+Rules)
%   Published problems ship slow rules in one file and their answers in another. Where a trial finds nothing that is
%   not stated, the rules run only for subjects that have no such facts.
spare_precomputed(Rules) :-
    findall(Indicator, ( is_rule(Indicator), has_answers_apart(Indicator) ), Twice),
    findall(Subject, ( member(Indicator, Twice), stated(Indicator, [Subject|_]) ), Found),
    sort(Found, Covered),
    findall(Depth-Indicator,
            ( member(Indicator, Twice),
              once(( member(Rule, Rules), ( Rule = Indicator ; reaches(Rule, Indicator) ) )),
              aggregate_all(count, reaches(Indicator, _), Depth) ),
            Ranked),
    sort(Ranked, Ordered),
    forall(( member(_-Indicator, Ordered), is_precomputed(Indicator) ),
           ( domain(Indicator, 1, Subjects),
             ord_subtract(Subjects, Covered, Open),
             assertz(set_aside(Indicator, Open)),
             tabulate(Indicator),
             home(Indicator, Place),
             note(precomputed, Place, Indicator) )).

has_answers_apart(Indicator) :-
    Indicator \= _/0,
    \+ reaches(Indicator, Indicator),
    \+ is_dated(Indicator),
    once(( fact_file(Indicator, File), \+ ( step(Indicator, _, Body, File:_), Body \== true ) )).

is_precomputed(Indicator) :- \+ job(precomputed, null), !, is_among(precomputed, Indicator).
is_precomputed(Name/Arity) :-
    functor(Head, Name, Arity),
    callable_as(Head, _, program:Stored),
    stated_in(Name/Arity, Count),
    allowance(Allowance),
    Limit is Allowance + 10 * Count,
    catch(in_time(call_with_inference_limit(forall(program:Stored, facts:Stored), Limit, Result)), _, fail),
    Result == inference_limit_exceeded.
