/* Published problems ship slow rules in one file and their answers in another. Where a short trial of such rules finds
   nothing that is not stated, they run only for the subjects that have no stated answer. */

:- module(precomputed, [skip_precomputed/1]).
:- use_module(library(lists)).
:- use_module(library(ordsets)).
:- use_module(analysis).
:- use_module(channel).
:- use_module(domains).
:- use_module(guard).
:- use_module(reader).

trial_inferences(200000).

%!  skip_precomputed(+Rules)
%   Looks at Rules and at all that they call, callees first.
skip_precomputed(Rules) :-
    findall(Indicator, ( is_rule(Indicator), has_answers_apart(Indicator) ), Candidates),
    findall(Subject, ( member(Indicator, Candidates), stated(Indicator, [Subject|_]) ), Subjects),
    sort(Subjects, Covered),
    findall(Callees-Indicator,
            ( member(Indicator, Candidates),
              is_called_by(Rules, Indicator),
              aggregate_all(count, reaches(Indicator, _), Callees) ),
            Ranked),
    sort(Ranked, Ordered),
    forall(( member(_-Indicator, Ordered), is_precomputed(Indicator) ), skip_covered(Indicator, Covered)).

skip_covered(Indicator, Covered) :-
    domain(Indicator, 1, Subjects),
    ord_subtract(Subjects, Covered, Uncovered),
    assertz(subjects_to_derive(Indicator, Uncovered)),
    tabulate(Indicator),
    place_of(Indicator, Place),
    note(precomputed, Place, Indicator).

has_answers_apart(Indicator) :-
    Indicator \= _/0,
    \+ reaches(Indicator, Indicator),
    \+ is_dated(Indicator),
    once(( fact_file(Indicator, File), \+ ( rule_clause(Indicator, _, Body, File:_), Body \== true ) )).

% A fitted model repeats what the trial found.
is_precomputed(Indicator) :- \+ job(precomputed, null), !, job_lists(precomputed, Indicator).
is_precomputed(Name/Arity) :-
    functor(Head, Name, Arity),
    callable_as(Head, _, program:Stored),
    stated_count(Name/Arity, Count),
    trial_inferences(Inferences),
    Limit is Inferences + 10 * Count,
    catch(within_deadline(call_with_inference_limit(forall(program:Stored, facts:Stored), Limit, Result)), _, fail),
    Result == inference_limit_exceeded.
