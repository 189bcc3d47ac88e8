"""CILP++ (França, Zaverucha and d'Avila Garcez 2014): each literal of an example's bottom clause is an input to a
small network. Run alone, it fills CILP++'s column of HetSAGE's Table 1, over ten random 80/20 splits.

python benchmarks/cilp.py
"""

import copy
from collections import defaultdict
from functools import partial
from itertools import islice, product

import datasets
import numpy as np
from harness import mean_and, print_table, remembered, sized
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

DEPTHS = (1, 2)  # of variables in a bottom clause; the validation rows choose
HIDDEN = 16
PATIENCE = 5
MOST_EPOCHS = sized(100, 2)


class Mode:
    """A body mode, such as Mode("bond", "+drug -atom -atom #int", facts), with its facts indexed by its inputs.

    A mode that is `about_others` is never called on the example itself, which keeps its own label from it.
    """

    def __init__(self, name, arguments, facts, recall=None, *, about_others=False):
        self.name = name
        self.recall = recall
        self.about_others = about_others
        self.arguments = [(word[0], word[1:]) for word in arguments.split()]
        self.inputs = [place for place, (sign, _) in enumerate(self.arguments) if sign == "+"]
        self.answers = defaultdict(list)
        for fact in facts:
            self.answers[tuple(fact[place] for place in self.inputs)].append(fact)


def bottom_clause(example, types, modes, depth):
    """The most specific clause's literals, with variables numbered in order of appearance."""
    variables = {term: number for number, term in enumerate(dict.fromkeys(zip(types, example, strict=True)))}
    literals = {}
    called = set()
    for _ in range(depth):
        known = defaultdict(list)
        for kind, constant in variables:
            known[kind].append(constant)
        for mode in modes:
            for given in product(*(known[mode.arguments[place][1]] for place in mode.inputs)):
                if (mode, given) in called or (mode.about_others and given == example):
                    continue
                called.add((mode, given))
                for fact in islice(mode.answers.get(given, ()), mode.recall):
                    terms = (
                        repr(constant) if sign == "#" else f"V{variables.setdefault((kind, constant), len(variables))}"
                        for (sign, kind), constant in zip(mode.arguments, fact, strict=True)
                    )
                    literals[f"{mode.name}({','.join(terms)})"] = 1
    return literals


def _train(inputs, labels, held, held_labels, seed):
    """The network at its best validation epoch, and that loss."""
    network = MLPClassifier((HIDDEN,), "tanh", learning_rate_init=0.003, random_state=seed)
    best = None
    best_loss = np.inf
    waited = 0
    for _ in range(MOST_EPOCHS):
        network.partial_fit(inputs, labels, classes=[False, True])
        loss = log_loss(held_labels, network.predict_proba(held))
        waited += 1
        if loss < best_loss:
            best = copy.deepcopy(network)
            best_loss = loss
            waited = 0
        if waited == PATIENCE:
            break
    return best, best_loss


def accuracy(train, test, types, modes, seed=0):
    """`train` and `test` map each example's arguments to its label."""
    fitting, held = train_test_split(list(train), test_size=0.2, stratify=list(train.values()), random_state=seed)
    tried = []
    for depth in DEPTHS:
        clauses = partial(map, partial(bottom_clause, types=types, modes=modes, depth=depth))
        literals = DictVectorizer(dtype=np.float32)
        inputs = literals.fit_transform(clauses(fitting))
        held_inputs = literals.transform(clauses(held))
        network, loss = _train(inputs, [train[one] for one in fitting], held_inputs, [train[one] for one in held], seed)
        tried.append((loss, network, literals, clauses))
    _, network, literals, clauses = min(tried, key=lambda trial: trial[0])
    return network.score(literals.transform(clauses(test)), list(test.values()))


def muta188():
    tables, _, labels = datasets.muta188()
    bonds = tables["bonds"].rows()
    modes = [
        Mode("atm", "+example -atom #element", tables["atoms"]["drug_id", "atom_id", "element"].rows()),
        Mode("bond", "+atom -atom #type", bonds),
    ]
    return modes, labels


def cora(words):
    tables, _, labels = datasets.cora(binary=True)
    papers = tables["papers"]
    cites = tables["cites"].rows()
    rows, columns = np.nonzero(papers["words"].to_numpy())
    modes = [Mode("cites", "+example -example", cites), Mode("cites", "-example +example", cites)]
    if words:
        has_word = zip(papers["paper_id"].gather(rows), columns.tolist(), strict=True)
        modes.append(Mode("word", "+example #word", has_word))
    return modes, labels


def movielens():
    tables, _, labels = datasets.movielens()
    users = tables["users"]
    ratings = tables["ratings"]
    modes = [
        Mode("age", "+example #age", users["user_id", "age"].rows()),
        Mode("occupation", "+example #occupation", users["user_id", "occupation"].rows()),
        Mode("saw", "+example #film", ratings["user_id", "item_id"].rows()),
        Mode("rated", "+example -film #rating", ratings.rows()),
        Mode("genre", "+film #genre", tables["items"]["item_id", "genres"].explode("genres").rows()),
    ]
    return modes, labels


# Name: the data, whether neighbours' labels are inputs, and the HetSAGE paper's figure for CILP++.
ROWS = {
    "MUTA188": (muta188, False, "89.74 ± 5.32"),
    "Cora binary, no words": (partial(cora, words=False), True, "70.34 ± 0.00"),
    "Cora binary, no labels": (partial(cora, words=True), False, "70.34 ± 0.00"),
    "Cora binary": (partial(cora, words=True), True, "69.70 ± 0.07"),
    "MovieLens-100K": (movielens, False, "80.12 ± 0.76, on MovieLens-1M"),
}


def one_split(name, seed):
    load, reads_labels, _ = ROWS[name]
    modes, labels = load()
    parts = datasets.hold_out(labels, seed)
    train, test = ({(key,): bool(label) for key, label in part.rows()} for part in parts)
    if reads_labels:
        modes.append(Mode("label", "+example #class", parts[0].rows(), about_others=True))
    commonest = np.mean(list(train.values())) > 0.5
    majority = float(np.mean([label == commonest for label in test.values()]))
    return {"accuracy": accuracy(train, test, ["example"], modes, seed), "majority": majority}


if __name__ == "__main__":
    table = []
    for name in sized(ROWS, ["MUTA188"]):
        published = ROWS[name][2]
        runs = [remembered(f"cilp/{name} {seed}", partial(one_split, name, seed)) for seed in range(sized(10, 1))]
        measured = (mean_and("deviation", [run[field] for run in runs]) for field in ("accuracy", "majority"))
        table.append([name, published, *measured])
    print_table(["CILP++'s accuracy", "In the paper", "Ours", "The commoner class"], table)
