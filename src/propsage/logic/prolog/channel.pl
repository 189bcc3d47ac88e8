/* The pipe to Python: a line of JSON each way. Python reads the user's files, so nothing here opens one. */

:- module(channel,
          [receive/1, receive_text/2, tell_python/1, note/3, stop/3, job/2, job_lists/2, within_deadline/1, spell/2]).
:- use_module(library(http/json)).
:- use_module(library(time)).

:- dynamic job/2.  % Key, Value: the options that Python sent

:- meta_predicate within_deadline(0).

%!  job_lists(+Key, +Term)
%   The option is a list of texts, and one of them spells Term.
job_lists(Key, Term) :-
    job(Key, Listed),
    spell(Term, Text),
    atom_string(Atom, Text),
    memberchk(Atom, Listed).

within_deadline(Goal) :-
    job(deadline, Deadline),
    get_time(Now),
    Left is Deadline - Now,
    ( Left > 0 -> call_with_time_limit(Left, Goal) ; throw(over(unreached)) ).

receive(Message) :-
    read_string(user_input, "\n", "", _, Line),
    atom_json_dict(Line, Message, [value_string_as(atom)]).

receive_text(Header, Stream) :-
    get_dict(length, Header, Length),
    read_string(user_input, Length, Text),
    open_string(Text, Stream).

tell_python(Event) :-
    json_write_dict(user_output, Event, [width(0)]),
    nl(user_output),
    flush_output(user_output).

%!  note(+Code, +Place, +Subject)
%   Python has the wording for each code. A place is File:Line, with the file's number.
note(Code, Place, Subject) :- report(note, Code, Place, Subject).

stop(Code, Place, Subject) :-
    report(stop, Code, Place, Subject),
    halt(0).

report(Event, Code, File:Line, Subject) :-
    spell(Subject, Text),
    tell_python(_{event: Event, code: Code, file: File, line: Line, subject: Text}).

spell(Term, Text) :- string(Term), !, Text = Term.
spell(Name/Arity, Text) :- atom(Name), integer(Arity), !, format(string(Text), "~q/~d", [Name, Arity]).
spell(Term, Text) :- format(string(Text), "~W", [Term, [quoted(true), max_depth(12)]]).
