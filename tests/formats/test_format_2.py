"""What a model's folder holds: its files, its arrays' types, and the entries of its JSON.

Released readers depend on all of it. If a change is meant, run this test with UPDATE_FORMAT=1 and review the diff of
format_2.txt. Once the format is released, anything but an optional entry needs a new number and a migration.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from kinds_of_question import QUESTIONS
from kinds_of_ranking import KINDS

import propsage
from propsage.example import make_shop

PINNED = Path(__file__).with_name("format_2.txt")
QUERIES = [
    "PREDICT payments.amount > 40 FOR EACH payments.payment_id",
    "PREDICT COUNT(payments.*, 0, 10, days) = 0 FOR EACH users.user_id",
]
KEYED_BY_THE_USER = re.compile(r"schema\.tables|.*\.(columns|formats|known|never)")


def entries(value, path):
    """The path to every leaf. A user's own names are a star, and a family of summaries is known by its kind."""
    if isinstance(value, list):
        return {path} if not value else {entry for item in value for entry in entries(item, path)}
    if not isinstance(value, dict) or not value:
        return {path}
    if path == "summaries":
        path = f"{path}[{value['kind']}]"
    names = {name: "*" if KEYED_BY_THE_USER.fullmatch(path) else name for name in value}
    return {entry for name, item in value.items() for entry in entries(item, f"{path}.{names[name]}".lstrip("."))}


def contents(folder):
    question = json.loads((folder / "model.json").read_text())["question"]
    lines = {f"model.json: question.kind = {question['kind']}"}
    for path in filter(Path.is_file, folder.rglob("*")):
        name = re.sub(r"^data-\w+", "DATA", path.relative_to(folder).as_posix())
        name = re.sub(r"\d+\.arrow", "N.arrow", name)
        lines.add(f"{name} {np.load(path).dtype}" if path.suffix == ".npy" else name)
        if name in ("model.json", "trees.json"):
            lines |= {f"{name}: {entry}" for entry in entries(json.loads(path.read_text()), "")}
    return lines


@pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
def test_the_files_and_entries_are_those_that_are_pinned(tmp_path):
    lines = set()
    settings = {"width": 4, "max_epochs": 1, "blend": False, "refit": False, "study": False, "audit": False}
    fits = [question.fit_arguments(question.shop(300, seed=1)[0]) for question in QUESTIONS.values()]
    fits += [{"data": make_shop(300), "query": query} for query in QUERIES]
    for number, arguments in enumerate(fits):
        propsage.fit(**arguments, settings=settings).save(tmp_path / str(number))
        lines |= contents(tmp_path / str(number))
    for name, kind in KINDS.items():
        kind.model.save(tmp_path / name)
        lines |= contents(tmp_path / name)
    if os.environ.get("UPDATE_FORMAT"):
        PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
    assert sorted(lines) == PINNED.read_text().splitlines()
