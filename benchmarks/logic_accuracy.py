"""Ten-fold accuracy on published logic programs, with default settings, beside CILP++ and Aleph on the same folds.

python benchmarks/logic_accuracy.py [WORDS]...    only the rows whose names hold one of the words

Aleph is run if ALEPH names its aleph.pl. Seconds are processor time for a fold: reading, learning and testing.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import cilp
import numpy as np
from harness import cpu_seconds, data, mean_and, print_table, remembered, sized
from logic_sets import SETS, files, read

import propsage

# Name: the data set, and how it is cut into folds.
ROWS = {
    "mutagenesis, CILP's files": ("mutagenesis/prolog_cilp", "published"),
    "mutagenesis, full": ("mutagenesis/prolog_full", "published"),
    "alzheimer, Aleph's files": ("alzheimer/aleph", "random"),
    "alzheimer, Aleph's files, mirrors together": ("alzheimer/aleph", "mirrors"),
    "alzheimer, Popper's files": ("alzheimer/popper", "random"),
}

_LIST_MODES = """op(500, fy, #), current_prolog_flag(argv, [File]), read_file_to_terms(File, Terms, []),
forall(( member((:- modeb(Recall, Mode)), Terms), Mode =.. [Name|Arguments] ),
       ( format("~q ~w", [Name, Recall]), forall(member(One, Arguments), format(" ~w", [One])), nl ))"""


@cache
def load(name):
    return read(name)


def examples(name):
    """Each example's text -> its arguments and its label."""
    rows = load(name).examples.drop("file", "line").rows()
    return {text: (tuple(arguments), sign in ("pos", "stated")) for sign, text, *arguments in rows}


def split(row, fold):
    name, method = ROWS[row]
    everything = examples(name)
    if method == "published":
        tested = set(data("mutagenesis", "prolog_full", "folds188", f"s{fold + 1}.pl").read_text().split())
        held = {text for text in everything if f"{text}." in tested}
    else:
        group = {text: tuple(sorted(one)) if method == "mirrors" else one for text, (one, _) in everything.items()}
        groups = sorted(set(group.values()))
        chosen = {groups[place] for place in np.random.default_rng(0).permutation(len(groups))[fold::10]}
        held = {text for text in everything if group[text] in chosen}
    train = {text: example for text, example in everything.items() if text not in held}
    return name, train, {text: example for text, example in everything.items() if text in held}


def by_sign(part):
    """The examples' texts, as the arguments `pos` and `neg`."""
    return {
        "pos": [text for text, (_, label) in part.items() if label],
        "neg": [text for text, (_, label) in part.items() if not label],
    }


def run_propsage(name, train, test):
    background = files(name, examples=False)
    model = propsage.fit(background, **by_sign(train))
    return model.evaluate(**by_sign(test)).metrics["accuracy"]


def run_cilp(name, train, test):
    """With the modes that the problem declares, over the facts that propsage grounds."""
    grounding = read(name).grounding
    facts = {predicate.name.rpartition("/")[0]: predicate.rows.rows() for predicate in grounding.predicates}
    facts["member"] = grounding.terms.filter(functor="lists")["part", "term"].rows()
    facts["="] = facts.get("gteq", [])  # with its second argument unbound, gteq/2 is equality too
    if modes_file := SETS[name].modes:
        command = ["swipl", "-g", _LIST_MODES, "-t", "halt", "--", data(name, modes_file)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        declared = [line.split(" ", 2) for line in lines]
    else:  # Popper's directions for this problem take the first argument in and give the others out
        declared = [
            (one.name.rpartition("/")[0], "*", "+" + " -".join(types[0] for types in one.types))
            for one in grounding.predicates
        ]
    modes = [
        cilp.Mode(predicate, arguments, facts.get(predicate, []), None if recall == "*" else int(recall))
        for predicate, recall, arguments in declared
    ]
    types = [types[0] for types in grounding.target.types]
    return cilp.accuracy(dict(train.values()), dict(test.values()), types, modes)


def run_aleph(name, train, test):
    """Aleph's defaults. It gets the stated ring facts without the rules for them, which it would run at every proof."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        parts = [data(name, part).read_text() for part in (SETS[name].modes, *SETS[name].facts)]
        (folder / "fold.b").write_text(":- style_check(-discontiguous).\n" + "\n".join(parts))
        for suffix, sign in ((".f", "pos"), (".n", "neg")):
            (folder / f"fold{suffix}").write_text("".join(f"{text}.\n" for text in by_sign(train)[sign]))
        cases = ",".join(f"{text}-{str(label).lower()}" for text, (_, label) in test.items())
        goal = (
            f"use_module(library(aggregate)), use_module(library(lists)), consult('{os.environ['ALEPH']}'), "
            "set_prolog_flag(unknown, fail), read_all(fold), set(verbosity, 0), induce, "
            f"aggregate_all(count, ( member(E-L, [{cases}]), ( E -> L == true ; L == false ) ), N), nl, write(N)"
        )
        done = subprocess.run(["swipl", "-g", goal, "-t", "halt"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Aleph failed:\n{done.stderr}")
    return int(done.stdout.split()[-1]) / len(test)


def timed(run, row, fold):
    parts = split(row, fold)
    start = cpu_seconds()
    accuracy = run(*parts)
    return {"accuracy": accuracy, "seconds": cpu_seconds() - start}


def cell(run, row):
    if run is run_aleph and not ("ALEPH" in os.environ and SETS[ROWS[row][0]].modes):
        return "not run"
    runs = [
        remembered(f"logic/{row} {run.__name__} {fold}", partial(timed, run, row, fold)) for fold in range(sized(10, 1))
    ]
    seconds = np.mean([one["seconds"] for one in runs])
    return f"{mean_and('error', [one['accuracy'] for one in runs])} ({seconds:.1f} s)"


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    rows = [row for row in ROWS if any(words in row for words in sys.argv[1:] or [sized("", "Popper")])]
    print_table(
        ["Accuracy ± standard error (seconds a fold)", "propsage", "CILP++", "Aleph"],
        [[row, *(cell(run, row) for run in (run_propsage, run_cilp, run_aleph))] for row in rows],
    )
