"""Writes a made-up Aleph problem of the size and style of the classic carcinogenesis one.

300 molecules have 10,000 atoms, 1,000 distinct charges and 3,000 groups, each a list of atoms. A molecule is toxic if
its nitro group shares an atom with a ring, or if two of its atoms clash. Only a rule can see a clash, since the atoms'
positions are not among the usable predicates.
"""

from pathlib import Path

import numpy as np

ATOMS = 34
GROUPS = {"six_ring": [0, 5], "methyl": [12, 14, 16], "ether": [18, 20], "amine": [22, 24]}  # -> their first atoms
USABLE = "atm/5 symbond/4 screened/1 assay/3 alerts/3 nitro/2 gteq/2 lteq/2 eq/2 connected/2 clash/2 bonded/2"

RULES = r"""
:- set(i, 3).
:- modeh(1, toxic(+drug)).
:- modeb(*, atm(+drug, -atomid, #element, #integer, -charge)).
:- modeb(*, symbond(+drug, +atomid, -atomid, #integer)).
:- modeb(1, screened(+drug)).
:- modeb(*, assay(+drug, #test, #result)).
:- modeb(*, alerts(+drug, #alert, -count)).
:- modeb(*, nitro(+drug, -ring)).
:- modeb(1, gteq(+charge, #real)).   :- modeb(1, gteq(+count, #integer)).
:- modeb(1, lteq(+charge, #real)).   :- modeb(1, lteq(+count, #integer)).
:- modeb(1, eq(+charge, #charge)).   :- modeb(1, eq(+count, #count)).
:- modeb(1, connected(+ring, +ring)).
:- modeb(1, clash(+atomid, +atomid)).
:- modeb(1, bonded(+atomid, +atomid)).
:- lazy_evaluate(gteq/2).

gteq([Positives, _], Bound) :- !, min_list(Positives, Bound).
gteq(Value, Bound) :- ( var(Bound) -> Bound = Value ; Value >= Bound ).
lteq(Value, Bound) :- ( var(Bound) -> Bound = Value ; Value =< Bound ).
eq(Value, Value).

symbond(Drug, From, To, Kind) :- nonvar(From), !, ( bond(Drug, From, To, Kind) ; bond(Drug, To, From, Kind) ).
connected(One, Other) :- One \== Other, member(Atom, One), memberchk(Atom, Other), !.
clash(One, Other) :- position(One, Here), position(Other, Here), One \== Other, !.
bonded(One, Other) :- bond(_, One, Other, 2), !.

prune((toxic(Drug) :- Body)) :- Body = (screened(Drug), _), \+ toxic(Drug).
false :- hypothesis(_, true, _).
"""


def molecule(drug: str, generator: np.random.Generator) -> tuple[list[str], bool]:
    """One molecule's facts, and whether it is toxic."""
    atoms = [f"{drug}_{number}" for number in range(ATOMS)]
    nitro_on_ring, clashes = generator.random(2) < 0.3
    positions = list(range(ATOMS))
    if clashes:
        positions[-1] = positions[-3]
    facts = []
    for atom, position in zip(atoms, positions, strict=True):
        element = generator.choice(["c", "h", "o", "n"])
        charge = generator.integers(-500, 500) / 1000
        facts += [f"atm({drug},{atom},{element},{generator.integers(1, 9)},{charge})", f"position({atom},{position})"]
    facts += [f"bond({drug},{atoms[at - 1]},{atoms[at]},{generator.integers(1, 3)})" for at in range(1, ATOMS)]
    for name, starts in GROUPS.items():
        size = 6 if name == "six_ring" else 2
        facts += [f"{name}({drug},[{','.join(atoms[start : start + size])}])" for start in starts]
    facts.append(f"nitro({drug},[{atoms[2 if nitro_on_ring else 26]},{atoms[27]},{atoms[28]}])")
    facts.append(f"assay({drug},{generator.choice(['yeast', 'mouse'])},{generator.choice(['p', 'n'])})")
    facts.append(f"alerts({drug},{generator.choice(['amino', 'halide'])},{generator.integers(5)})")
    if generator.random() < 0.5:
        facts.append(f"screened({drug})")
    return facts, bool(nitro_on_ring or clashes)


def write_problem(folder: Path, molecules: int = 300, seed: int = 0) -> Path:
    """Write toxic.b, toxic.f and toxic.n into the folder. Molecules of different seeds have different names."""
    generator = np.random.default_rng(seed)
    usable = [*USABLE.split(), *(f"{name}/2" for name in GROUPS)]
    background = [f":- modeb(*, {name}(+drug, -ring))" for name in GROUPS]
    background += [f":- determination(toxic/1, {indicator})" for indicator in usable]
    lines: dict[str, list[str]] = {"b": background, "f": [], "n": []}
    for number in range(molecules):
        drug = f"s{seed}m{number}"
        facts, toxic = molecule(drug, generator)
        background += facts
        lines["f" if toxic else "n"].append(f"toxic({drug})")
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, clauses in lines.items():
        text = "".join(f"{clause}.\n" for clause in clauses)
        (folder / f"toxic.{suffix}").write_text(RULES + text if suffix == "b" else text)
    return folder
