/* All that a program may call, besides its own predicates. None of it touches a file, a socket or the database.

   library(sandbox) is no substitute: it allows use_module/1 on the user's own files, and refuses call/N on a goal
   that is only known at run time.

   An argument is + if it must be bound, - if the call may bind it, and a number or ^ if it is a goal. */

:- module(builtins, [builtin/2, prints/1, forbidden/1, unrepeatable/2]).
:- use_module(library(lists)).
:- use_module(library(occurs)).

builtin(Goal, Shape) :-
    functor(Goal, Name, Arity),
    functor(Shape, Name, Arity),
    allowed(Shape),
    !.

term_expansion(allow(Shapes), Clauses) :- findall(allowed(Shape), member(Shape, Shapes), Clauses).

allow([ true, fail, false, =(-,-), \=(+,+), ==(+,+), \==(+,+), @<(+,+), @>(+,+), @=<(+,+), @>=(+,+), =@=(+,+),
        \=@=(+,+), compare(-,+,+), dif(-,-), unify_with_occurs_check(-,-), subsumes_term(+,+),
        is(-,+), <(+,+), >(+,+), =<(+,+), >=(+,+), =:=(+,+), =\=(+,+), succ(-,-), plus(-,-,-), between(+,+,-),
        var(+), nonvar(+), atom(+), number(+), integer(+), float(+), rational(+), atomic(+), compound(+),
        callable(+), is_list(+), string(+), ground(+), is_set(+),
        functor(-,-,-), arg(-,+,-), =..(-,-), copy_term(+,-), term_variables(+,-),
        name(-,-), atom_codes(-,-), atom_chars(-,-), char_code(-,-), atom_length(+,-), atom_number(-,-),
        number_codes(-,-), number_chars(-,-), atom_string(-,-), number_string(-,-), atom_concat(-,-,-),
        sub_atom(+,-,-,-,-), atomic_list_concat(+,-), atomic_list_concat(-,+,-), upcase_atom(+,-),
        downcase_atom(+,-), char_type(+,-), code_type(+,-), string_concat(-,-,-), string_length(+,-),
        string_chars(-,-), string_codes(-,-), string_to_atom(-,-), string_lower(+,-), string_upper(+,-),
        sub_string(+,-,-,-,-), split_string(+,+,+,-),
        length(+,-), member(-,+), memberchk(-,+), append(-,-,-), append(+,-), prefix(-,+), select(-,+,-),
        selectchk(-,+,-), select(-,+,-,-), nextto(-,-,+), delete(+,+,-), nth0(-,+,-), nth1(-,+,-), nth0(-,+,-,-),
        nth1(-,+,-,-), last(+,-), same_length(+,-), reverse(+,-), permutation(+,-), flatten(+,-), clumped(+,-),
        max_member(-,+), min_member(-,+), sum_list(+,-), sumlist(+,-), max_list(+,-), min_list(+,-),
        numlist(+,+,-), list_to_set(+,-), intersection(+,+,-), union(+,+,-), subset(+,+), subtract(+,+,-),
        sort(+,-), sort(+,+,+,-), msort(+,-), keysort(+,-), pairs_keys_values(-,-,-), pairs_keys(+,-),
        pairs_values(+,-), group_pairs_by_key(+,-), transpose_pairs(+,-),
        list_to_ord_set(+,-), ord_union(+,-), ord_union(+,+,-), ord_intersection(+,+,-), ord_subtract(+,+,-),
        ord_memberchk(+,+), ord_subset(+,+), ord_add_element(+,+,-), ord_del_element(+,+,-), ord_disjoint(+,+),
        empty_assoc(-), get_assoc(+,+,-), put_assoc(+,+,+,-), list_to_assoc(+,-), assoc_to_list(+,-),
        assoc_to_keys(+,-), assoc_to_values(+,-),
        \+(0), not(0), once(0), ignore(0), forall(0,0), limit(+,0), distinct(0), distinct(-,0), order_by(+,0),
        findall(-,0,-), findall(-,0,-,-), bagof(-,^,-), setof(-,^,-), aggregate_all(-,0,-),
        aggregate_all(-,-,0,-), aggregate(-,^,-), aggregate(-,-,^,-),
        maplist(1,+), maplist(2,+,-), maplist(3,+,-,-), maplist(4,+,-,-,-), include(1,+,-), exclude(1,+,-),
        partition(1,+,-,-), convlist(2,+,-), foldl(3,+,+,-), foldl(4,+,+,+,-), predsort(3,+,-)
      ]).

%!  prints(+Goal)
%   Tracing output, which succeeds and does nothing.
prints(Goal) :-
    functor(Goal, Name, Arity),
    memberchk(Name/Arity, [nl/0, write/1, writeln/1, writeq/1, print/1, write_canonical/1, tab/1, format/1, format/2]).

%!  forbidden(+Goal)
%   SWI-Prolog has this predicate, so the program cannot have meant an empty one of its own.
forbidden(Goal) :-
    functor(Goal, Name, Arity),
    (   current_predicate(system:Name/Arity)
    ->  true
    ;   predicate_property(user:Goal, autoload(_))
    ).

%!  unrepeatable(+Goal, -Function)
%   Arithmetic that reads the clock or draws a random number.
unrepeatable(Goal, Name/Arity) :-
    functor(Goal, Operator, 2),
    memberchk(Operator, [is, <, >, =<, >=, =:=, =\=]),
    sub_term(Term, Goal),
    callable(Term),
    functor(Term, Name, Arity),
    memberchk(Name/Arity, [random/1, random_float/0, cputime/0, realtime/0]),
    !.
