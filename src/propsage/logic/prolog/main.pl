/* Reads a program, grounds it, and writes each predicate's answers to a tab-separated file for Python. */

:- module(main, [ground_program/0]).
:- use_module(library(apply)).
:- use_module(library(lists)).
:- use_module(analysis).
:- use_module(channel).
:- use_module(declarations).
:- use_module(domains).
:- use_module(grounding).
:- use_module(reader).

ground_program :-
    forall(member(Stream, [user_input, user_output]),
           ( set_stream(Stream, encoding(utf8)), set_stream(Stream, newline(posix)) )),
    prompt(_, ''),
    receive(Job),
    forall(get_dict(Key, Job, Value), assertz(channel:job(Key, Value))),
    set_limits,
    read_files,
    read_task,
    set_table_limits,
    analyse,
    usable(Own),
    check_calls(Own),
    read_columns,
    findall(Indicator, ( defined(Indicator, _), job_lists(required, Indicator) ), Required),
    append(Own, Required, Both),
    sort(Both, Usable),
    ground_all(Usable),
    write_results(Usable),
    tell_python(_{event: done}).

set_limits :-
    job(seconds, Seconds),
    get_time(Now),
    Deadline is Now + Seconds,
    assertz(channel:job(deadline, Deadline)),
    job(bytes, Bytes),
    Share is Bytes // 4,
    set_prolog_flag(stack_limit, Share),
    set_prolog_flag(table_space, Share),
    set_random(seed(0)).

% These end a tabled recursion that never finishes.
set_table_limits :-
    job(facts, Facts),
    set_prolog_flag(max_answers_for_subgoal, Facts),
    set_prolog_flag(max_answers_for_subgoal_action, error),
    largest_term(Stated),
    Largest is 1000 + Stated,
    set_prolog_flag(max_table_answer_size, Largest),
    set_prolog_flag(max_table_answer_size_action, error).

% Rules that no usable predicate calls, such as Aleph's prune/1 and refine/2, are never run and so not checked.
check_calls(Usable) :-
    forall(( distinct(Name/Arity, ( calls(Caller, Name/Arity, _, Place), is_called_by(Usable, Caller) )),
             functor(Goal, Name, Arity),
             kind_of(Goal, Kind) ),
           check_call(Kind, Caller, Name/Arity, Place)).

check_call(refused(leak), Caller, Callee, Place) :- !,
    spell(Caller, From),
    spell(Callee, To),
    format(string(Subject), "~s calls ~s", [From, To]),
    stop(leaking, Place, Subject).
check_call(empty, _, Callee, Place) :- !, note(undefined, Place, Callee).
check_call(_, _, _, _).

% Only the columns that some rule calls, and the lists of rows that go with them.
read_columns :-
    findall(Wanted, ( column(Column, _, Types), once(calls(_, Column, _, _)),
                      ( Wanted = Column ; member(Type, Types), Wanted = Type/1, column(Wanted, plain, _) ) ),
            Called),
    sort(Called, Columns),
    forall(( member(Name/Arity, Columns), column(Name/Arity, Use, _), Use \= refused(_) ),
           ( ( Use == dated -> Stored is Arity + 1 ; Stored = Arity ),
             atom_concat('p ', Name, Alias),
             dynamic(facts:Alias/Stored),
             read_column(Name/Arity) )).

write_results(Usable) :-
    trie_new(Terms),
    writing(terms, Structure,
            ( forall(nth1(Number, Usable, Indicator), write_predicate(Number, Indicator, Terms-Structure)),
              forall(target(Target), write_examples(Target, Terms-Structure)) )),
    writing(comparisons, Stream, forall(comparison(Indicator, Origins, Atom, Output),
                                        write_comparison(Stream, Indicator, Origins, Atom, Output))),
    forall(( defined(Name/Arity, Place), \+ memberchk(Name/Arity, Usable), \+ column(Name/_, _, _) ),
           ( stated_count(Name/Arity, Count), describe(Name/Arity, Place, _{status: unlisted, count: Count}) )).

writing(Name, Stream, Goal) :-
    job(folder, Folder),
    format(atom(Path), "~w/~w", [Folder, Name]),
    setup_call_cleanup(open(Path, write, Stream, [encoding(utf8), newline(posix)]), Goal, close(Stream)).

write_predicate(Number, Indicator, Terms) :-
    (   outcome(Indicator, failed(Code, Subject, Place))
    ->  spell(Subject, Text), describe(Indicator, Place, _{status: failed, code: Code, subject: Text})
    ;   outcome(Indicator, left(Code, Subject))
    ->  place_of(Indicator, Place),
        spell(Subject, Text),
        describe(Indicator, Place, _{status: left, code: Code, subject: Text})
    ;   answers(Indicator, Answers)
    ->  place_of(Indicator, Place),
        write_rows(Number, member(Row, Answers), Row, Terms),
        describe(Indicator, Place, _{status: derived, rows: Number})
    ;   defined(Indicator, Place)
    ->  stated_count(Indicator, Count),
        spend_facts(Count, Room),
        (   Room < 0
        ->  describe(Indicator, Place, _{status: failed, code: facts})
        ;   write_rows(Number, stated(Indicator, Row), Row, Terms),
            describe(Indicator, Place, _{status: stated, rows: Number})
        )
    ;   Indicator = Name/Arity,
        functor(Goal, Name, Arity),
        once(( declared(Declaration, Place), mentions(Declaration, Goal) )),
        ( kind_of(Goal, empty) -> Code = undefined ; Code = builtin ),
        describe(Indicator, Place, _{status: left, code: Code})
    ).

mentions(mode(_, Mode), Goal) :- \+ Mode \= Goal.
mentions(determination(_, Indicator), Goal) :- indicator(Goal, Indicator).
mentions(body_pred(Name, Arity), Goal) :- functor(Goal, Name, Arity).

write_examples(Target, Terms) :-
    write_rows(examples,
               ( example(Atom, Sign, File:Line), Atom =.. [_|Arguments] ),
               [Sign, File, Line, whole(Atom)|Arguments],
               Terms),
    ( example(_, _, Place) -> true ; Place = 0:0 ),
    describe(Target, Place, _{status: target, rows: examples}).

write_comparison(Stream, Indicator, Origins, Atom, Position-Value) :-
    spell(Indicator, Name),
    atomic_list_concat(Origins, ',', Arguments),
    write_plain(Stream, Atom),
    format(Stream, "\t~s\t~w\t~d\t~q~n", [Name, Arguments, Position, Value]).

%!  describe(+Indicator, +Place, +Fields)
%   Tells Python about one predicate.
describe(Name/Arity, File:Line, Fields) :-
    findall(_{types: Types, value: Value},
            ( between(1, Arity, Position),
              findall(Text, ( distinct(Type, argument_type(Name/Arity, Position, Type)), term_text(Type, Text) ),
                      Types),
              truth(is_value(Name/Arity, Position), Value) ),
            Arguments),
    truth(is_dated(Name/Arity), Dated),
    truth(is_listed(Name/Arity), Listed),
    truth(has_several_inputs(Name/Arity), Several),
    format(string(Quoted), "~q", [Name]),
    put_dict(Fields, _{ event: predicate, name: Quoted, arguments: Arguments, dated: Dated, listed: Listed,
                        several_inputs: Several, file: File, line: Line }, Event),
    tell_python(Event).

truth(Goal, Value) :- ( Goal -> Value = true ; Value = false ).

term_text(Term, Text) :- format(string(Text), "~w", [Term]).

argument_type(Indicator, Position, Type) :- type_of(Indicator, Position, Type).
argument_type(Indicator, Position, Type) :-
    once(column(_, _, _)),
    value_source(Indicator, Position, Column-At),
    type_of(Column, At, Type).

write_rows(Name, Generator, Row, Terms) :-
    writing(Name, Stream, forall(Generator, write_row(Row, Stream, Terms))).

write_row([], Stream, _) :- nl(Stream).
write_row([Cell|Cells], Stream, Terms) :-
    write_cell(Cell, Stream, Terms),
    ( Cells == [] -> true ; put_char(Stream, '\t') ),
    write_row(Cells, Stream, Terms).

write_cell(Cell, Stream, _) :- atomic(Cell), !, writeq(Stream, Cell).
write_cell(whole(Atom), Stream, _) :- example(Atom, _, _), !, write_plain(Stream, Atom).
write_cell(at(Time, Row), Stream, _) :- column(_, dated, _), !, format(Stream, "~q ~q", [Time, Row]).
write_cell(Cell, Stream, Terms) :- write_plain(Stream, Cell), write_structure(Cell, Terms).

% One spelling for each term, whatever operators are declared.
write_plain(Stream, Term) :- write_term(Stream, Term, [quoted(true), ignore_ops(true)]).

% A row for each part of each distinct list or compound term: the term, its functor, the position and the part.
write_structure(Term, Seen-Stream) :-
    (   compound(Term), trie_insert(Seen, Term)
    ->  (   is_list(Term)
        ->  Parts = Term, ( Term = [First|_], is_list(First) -> Functor = "lists" ; Functor = "list" )
        ;   compound_name_arguments(Term, Name, Parts), length(Parts, Arity), spell(Name/Arity, Functor)
        ),
        with_output_to(string(Text), write_plain(current_output, Term)),
        forall(nth1(Position, Parts, Part),
               ( format(Stream, "~s\t~s\t~d\t", [Text, Functor, Position]),
                 write_plain(Stream, Part),
                 nl(Stream),
                 write_structure(Part, Seen-Stream) ))
    ;   true
    ).
