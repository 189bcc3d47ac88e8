/* Reads files as data. No directive is run, and no hook is called.

   Ground facts go to the module `facts` under an alias, so that no name in a program can mean one of SWI-Prolog's. */

:- module(reader,
          [ read_files/0, read_column/1, indicator/2, aliased/2, stated/2, stated_count/2, file_of/2, place_of/2,
            largest_term/1, defined/2, fact_file/2, rule_clause/4, facts_before_rules/2, example/3, denial/3,
            declared/2, tabled/2
          ]).
:- use_module(library(lists)).
:- use_module(library(apply)).
:- use_module(library(terms), [term_size/2]).
:- use_module(channel).

:- dynamic
    defined/2,            % Indicator, Place
    fact_file/2,          % Indicator, File
    rule_clause/4,        % Indicator, Head, Body, Place: its first rule and every clause after that
    facts_before_rules/2, % Indicator, how many facts come before its first rule
    example/3,            % Atom, Sign, Place. The sign is pos, neg or asked; or stated or denied in the background
    denial/3,             % Atom, neg | denied, Place: a directive that is a negative example, if it is of the target
    declared/2,           % Declaration, Place
    tabled/2,             % Indicator, Head with a mode for each argument
    section/1,            % Role: that of the clauses since begin_bg, begin_in_pos or begin_in_neg
    alias_in_file/4.      % Name, Arity, Alias, File: speeds up the next fact of the same kind

:- op(500, fy, syntax:(#)).

indicator(Goal, Name/Arity) :- functor(Goal, Name, Arity).

aliased(Goal, Aliased) :-
    Goal =.. [Name|Arguments],
    atom_concat('p ', Name, Alias),
    Aliased =.. [Alias|Arguments].

%!  stated(+Indicator, -Arguments)
%   The arguments of each ground fact.
stated(Name/Arity, Arguments) :-
    once(fact_file(Name/Arity, _)),
    length(Arguments, Arity),
    Goal =.. [Name|Arguments],
    aliased(Goal, Stored),
    facts:Stored.

stated_count(Indicator, Count) :- aggregate_all(count, stated(Indicator, _), Count).

file_of(Fact, File) :- nb_getval(seen, Seen), trie_lookup(Seen, Fact, File).

%!  place_of(+Indicator, -Place)
%   Where its first rule is, or else its first fact.
place_of(Indicator, Place) :-
    once(( rule_clause(Indicator, _, Body, Place), Body \== true ; defined(Indicator, Place) )).

%!  largest_term(-Cells)
%   The size of the largest clause read. An answer is taken for endless only if it is much larger.
largest_term(Cells) :- flag(largest_term, Cells, Cells).

read_files :-
    trie_new(Seen),
    nb_setval(seen, Seen),
    repeat,
    \+ fetch(_{event: next}),
    !.

read_column(Name/_) :- atom_string(Name, Text), fetch(_{event: column, name: Text}).

fetch(Request) :-
    tell_python(Request),
    receive(Header),
    Header \== null,
    receive_text(Header, Stream),
    _{file: File, role: Role} :< Header,
    repeat,
    next_term(Stream, File, Role, Term, Line),
    (   Term == end_of_file
    ->  !, close(Stream), retractall(section(_))
    ;   ( section(Inner) -> true ; Inner = Role ),
        term_size(Term, Cells),
        flag(largest_term, Largest, max(Largest, Cells)),
        catch(take(Term, Inner, File:Line), error(_, _), stop(malformed, File:Line, Term)),
        fail
    ).

% Asking for quasi quotations keeps their parsers from being called.
next_term(Stream, File, Role, Term, Line) :-
    catch(read_term(Stream, Term, [module(syntax), term_position(Position), quasi_quotations(_)]), Error, true),
    (   var(Error)
    ->  stream_position_data(line_count, Position, Line)
    ;   Error = error(syntax_error(Problem), Context)
    ->  ( Context = stream(_, At, _, _), At > 0 -> true ; line_count(Stream, At) ),
        ( Role == bias -> note(bias, File:At, ""), fail ; stop(syntax, File:At, Problem) )
    ;   line_count(Stream, At),
        stop(nested, File:At, "")
    ).

%!  take(+Term, +Role, +Place)
%   Stores one term as a declaration, an example, a fact or a rule.
take(Term, _, Place) :- \+ callable(Term), !, stop(malformed, Place, Term).
take(Term, bias, Place) :- !,
    (   bias(Term) -> assertz(declared(Term, Place))
    ;   ( Term = (_ :- _) ; Term = (:- _) ) -> note(bias, Place, "")
    ;   true
    ).
take((:- Goal), Role, Place) :- !, directive(Goal, Role, Place).
take((?- Goal), Role, Place) :- !, directive(Goal, Role, Place).
take(Term, Role, Place) :- Role \== background, Role \== column, !, take_example(Term, Role, Place).
take((Head --> Body), Role, Place) :- !, dcg_translate_rule((Head --> Body), Rule), take(Rule, Role, Place).
take((Head => _), _, Place) :- !, stop(malformed, Place, (Head => '...')).
take(_:Clause, Role, Place) :- !, take(Clause, Role, Place).
take((Qualified :- Body), _, Place) :- !, unqualified(Qualified, Head), add_rule(Head, Body, Place).
take(Term, _, Place) :- signed(Term, _, _), !, take_example(Term, examples, Place).
take(Term, background, Place) :- bias(Term), Term \= type(_, _), Term \= direction(_, _), !,
    assertz(declared(Term, Place)).
take(Term, _, Place) :- job(target, [Name, Arity]), functor(Term, Name, Arity), ground(Term), !,
    assertz(example(Term, stated, Place)).
take(Term, _, Place) :- ground(Term), !, add_fact(Term, Place).
take(Head, _, Place) :- add_rule(Head, true, Place).

unqualified(Term, Plain) :- ( nonvar(Term), Term = _:Inner -> unqualified(Inner, Plain) ; Plain = Term ).

bias(head_pred(Name, Arity)) :- atom(Name), integer(Arity).
bias(body_pred(Name, Arity)) :- atom(Name), integer(Arity).
bias(type(Name, Types)) :- atom(Name), ground(Types).
bias(direction(Name, Directions)) :- atom(Name), ground(Directions).

signed(pos(Atom), pos, Atom) :- compound(Atom).
signed(neg(Atom), neg, Atom) :- compound(Atom).

take_example(Term, Role, Place) :-
    (   signed(Term, Given, Atom) -> ( Role == asked -> Sign = asked ; Sign = Given )
    ;   Role == examples -> stop(unsigned, Place, Term)
    ;   Sign = Role, Atom = Term
    ),
    (   compound(Atom), ground(Atom), Atom \= (_ :- _)
    ->  assertz(example(Atom, Sign, Place))
    ;   stop(open_example, Place, Atom)
    ).

% A clause that another file has already stated is not added again, so sending a file twice changes no count.
is_new(Clause, File) :-
    nb_getval(seen, Seen),
    (   trie_lookup(Seen, Clause, First) -> First == File ; trie_insert(Seen, Clause, File) ).

add_fact(Fact, File:Line) :-
    Fact =.. [Name|Arguments],
    length(Arguments, Arity),
    (   alias_in_file(Name, Arity, Alias, File)
    ->  true
    ;   atom_concat('p ', Name, Alias),
        dynamic(facts:Alias/Arity),
        assertz(alias_in_file(Name, Arity, Alias, File)),
        assertz(fact_file(Name/Arity, File)),
        define(Name/Arity, File:Line)
    ),
    (   is_new(Fact, File)
    ->  Stored =.. [Alias|Arguments],
        assertz(facts:Stored),
        ( facts_before_rules(Name/Arity, _) -> assertz(rule_clause(Name/Arity, Fact, true, File:Line)) ; true )
    ;   true
    ).

add_rule(Head, Body, File:Line) :-
    indicator(Head, Indicator),
    must_be(callable, Head),
    define(Indicator, File:Line),
    (   facts_before_rules(Indicator, _)
    ->  true
    ;   stated_count(Indicator, Count),
        assertz(facts_before_rules(Indicator, Count))
    ),
    ( is_new((Head :- Body), File) -> assertz(rule_clause(Indicator, Head, Body, File:Line)) ; true ).

define(Indicator, Place) :- ( defined(Indicator, _) -> true ; assertz(defined(Indicator, Place)) ).

directive(Goal, _, Place) :- \+ callable(Goal), !, stop(malformed, Place, (:- Goal)).
directive((First, Second), Role, Place) :- !, directive(First, Role, Place), directive(Second, Role, Place).
directive(_:Goal, Role, Place) :- !, directive(Goal, Role, Place).
directive(Goal, Role, Place) :- loads(Goal, Files), !, forall(listed(Files, Name), load(Name, Role, Place)).
directive(Goal, _, Place) :- declaration(Goal, Declaration), !, assertz(declared(Declaration, Place)).
directive(dynamic(Specs), _, Place) :- !,
    forall(( listed(Specs, Name/Arity), atom(Name), integer(Arity) ), assertz(declared(dynamic(Name/Arity), Place))).
directive(table(Specs), _, Place) :- !, forall(listed(Specs, Spec), add_table(Spec, Place)).
directive(op(Priority, Type, Names), _, _) :- !,
    forall(listed(Names, Name), ( must_be(atom, Name), op(Priority, Type, syntax:Name) )).
directive(set_prolog_flag(Flag, Value), _, _) :- Flag == double_quotes, !, set_prolog_flag(syntax:Flag, Value).
directive(Goal, _, _) :- opens(Goal, Role), !, retractall(section(_)), assertz(section(Role)).
directive(Goal, _, _) :- memberchk(Goal, [end_bg, end_in_pos, end_in_neg]), !, retractall(section(_)).
directive(Goal, _, _) :- indicator(Goal, Indicator), harmless(Indicator), !.
directive(Goal, asked, Place) :- !, take_example(Goal, asked, Place).
directive(Goal, Role, Place) :-
    ( Role == background -> Sign = denied ; Sign = neg ),
    assertz(denial(Goal, Sign, Place)).

loads([File|Files], [File|Files]).
loads(Goal, Files) :-
    Goal =.. [Name, Files|_],
    memberchk(Name, [consult, reconsult, include, ensure_loaded, use_module, load_files]).

load(Name, _, _) :- nonvar(Name), Name = library(_), !.
load(Name, Role, File:Line) :-
    format(string(Path), "~w", [Name]),
    ignore(fetch(_{event: include, name: Path, role: Role, file: File, line: Line})).

listed(Term, Item) :- var(Term), !, Item = Term.
listed([], _) :- !, fail.
listed([First|Rest], Item) :- !, ( listed(First, Item) ; listed(Rest, Item) ).
listed((First, Rest), Item) :- !, ( listed(First, Item) ; listed(Rest, Item) ).
listed(Item, Item).

declaration(modeh(_, Mode), mode(head, Mode)) :- callable(Mode).
declaration(modeb(_, Mode), mode(body, Mode)) :- callable(Mode).
declaration(mode(_, Mode), mode(either, Mode)) :- callable(Mode).
declaration(determination(Name/Arity, Body/Count), determination(Name/Arity, Body/Count)) :-
    atom(Name), integer(Arity), atom(Body), integer(Count).
declaration(set(Name, Value), setting(Name, Value)) :- ground(Name-Value).
declaration(aleph_set(Name, Value), setting(Name, Value)) :- ground(Name-Value).

add_table(Spec, Place) :-
    (   Spec = Name/Arity
    ->  functor(Head, Name, Arity)
    ;   Spec = Name//Count
    ->  Arity is Count + 2, functor(Head, Name, Arity)
    ;   Spec =.. [_|Modes], forall(member(Mode, Modes), ( var(Mode) ; memberchk(Mode, [index, min, max, sum]) ))
    ->  Head = Spec
    ;   stop(malformed, Place, (:- table(Spec)))
    ),
    indicator(Head, Indicator),
    assertz(tabled(Indicator, Head)).

opens(begin_bg, background).
opens(begin_in_pos, pos).
opens(begin_in_neg, neg).

% Settings for the compiler or for a learner's search, which say nothing about the data.
harmless(Indicator) :-
    memberchk(Indicator, [ set/1, set/2, aleph_set/2, noset/1, aleph/0, aleph_read_all/0, lazy_evaluate/1,
                           positive_only/1, commutative/1, symmetric/1, (discontiguous)/1, (multifile)/1, module/2,
                           style_check/1, no_style_check/1, encoding/1, set_prolog_flag/2, (meta_predicate)/1 ]).
