"""Seconds from a program's files to its tables: the published problems, then made-up ones of rising size.

python benchmarks/logic_grounding.py
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_table
from logic_sets import SETS, read

from propsage.logic.budget import Budget
from propsage.logic.files import name_files
from propsage.logic.program import read_problem

RULES = """
adult(P) :- age(P, A), A >= 18.
reaches(P, Q) :- knows(P, Q).
reaches(P, R) :- reaches(P, Q), knows(Q, R).
"""


def write_people(path, facts):
    """About this many stated facts, and as many again that rules derive. People know each other in chains of four."""
    people, generator = facts * 4 // 11, np.random.default_rng(0)
    ages, towns = generator.integers(90, size=people), generator.integers(people // 20, size=people)
    with path.open("w") as file:
        for person in range(people):
            file.write(f"age(p{person},{ages[person]}).\nlives(p{person},t{towns[person]}).\n")
            file.write(f"knows(p{person},p{person - 1}).\n" * (person % 4 > 0))
        file.write(f"{RULES}\npos(happy(p0)).\nneg(happy(p1)).\n")


def row(name, work, turns):
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        problem = work()
        times.append(time.perf_counter() - start)
    problem.grounding.check()
    count = sum(predicate.count for predicate in problem.grounding.predicates if predicate.status != "unlisted")
    return [name, f"{count:,}", f"{statistics.median(times):.1f}"]


if __name__ == "__main__":
    rows = [row(name, partial(read, name), 3) for name in SETS]
    with tempfile.TemporaryDirectory() as scratch:
        for facts in (10_000, 100_000, 1_000_000):
            write_people(path := Path(scratch, "people.pl"), facts)
            work = partial(read_problem, name_files([path], []), Budget(), (), [])
            rows.append(row(f"{facts:,} stated facts and three rules", work, 1 if facts > 100_000 else 3))
    print_table(["Program", "Ground facts", "Seconds"], rows)
