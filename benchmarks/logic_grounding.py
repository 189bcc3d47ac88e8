"""CPU seconds from a program's files to its tables: the published problems, then made-up ones of rising size.

python benchmarks/logic_grounding.py
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import cpu_seconds, print_table, sized
from logic_molecules import write_problem
from logic_sets import SETS, read

from propsage.logic.budget import Budget
from propsage.logic.files import list_files
from propsage.logic.program import read_problem

RULES = """
adult(P) :- age(P, A), A >= 18.
reaches(P, Q) :- knows(P, Q).
reaches(P, R) :- reaches(P, Q), knows(Q, R).
"""


def write_people(path, facts):
    """About this many stated facts, and as many again that rules derive. People know each other in chains of four."""
    people = facts * 4 // 11
    generator = np.random.default_rng(0)
    ages = generator.integers(90, size=people)
    towns = generator.integers(people // 20, size=people)
    with path.open("w") as file:
        for person in range(people):
            file.write(f"age(p{person},{ages[person]}).\nlives(p{person},t{towns[person]}).\n")
            if person % 4:
                file.write(f"knows(p{person},p{person - 1}).\n")
        file.write(f"{RULES}\npos(happy(p0)).\nneg(happy(p1)).\n")


def row(name, work, turns):
    seconds = []
    for _ in range(sized(turns, 1)):
        start = cpu_seconds()
        problem = work()
        seconds.append(cpu_seconds() - start)
    problem.grounding.check()
    count = sum(predicate.count for predicate in problem.grounding.predicates if predicate.status != "unlisted")
    return [name, f"{count:,}", f"{statistics.median(seconds):.1f}"]


def reader(path):
    return partial(read_problem, list_files([path], []), Budget(), (), [])


if __name__ == "__main__":
    rows = [row(name, partial(read, name), turns=3) for name in sized(SETS, ["trains"])]
    with tempfile.TemporaryDirectory() as scratch:
        for molecules in sized((300, 3_000), [10]):
            folder = write_problem(Path(scratch, f"molecules-{molecules}"), molecules)
            rows.append(row(f"{molecules:,} molecules, and rules with two inputs", reader(folder), turns=3))
        for facts in sized((10_000, 100_000, 1_000_000), [1000]):
            path = Path(scratch, "people.pl")
            write_people(path, facts)
            rows.append(row(f"{facts:,} stated facts and three rules", reader(path), turns=1 if facts > 100_000 else 3))
    print_table(["Program", "Ground facts", "CPU seconds"], rows)
