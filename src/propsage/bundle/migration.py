"""Format 1 of a model, converted in memory to format 2. Its folder is only read.

Whatever has changed since is recorded as the model's own setting, so that it gives the scores that it always gave.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.arrays.digests import digest_keys, find
from propsage.bundle.format import Content, Json
from propsage.graph import ALWAYS
from propsage.schema import HEX, KEEP_NA, KEEP_NULL
from propsage.values.text import MISSING

_RENAMED_ARRAYS = {
    "graph/rows.known": "features/label_time",
    "graph/rows.parts": "features/partitions",
    "graph/rows.cells": "features/cells",
    "graph/rows.labels": "features/labels",
    "graph/rows.": "graph/",
}


def from_format_1(old: Content, keys: pl.DataFrame) -> Content:
    """`keys` is graph/keys.arrow, which was of one table."""
    arrays = _arrays(old.arrays)
    model = old.model
    target = model["target"]
    scope = model["scope"]
    layout = _layout(model["layout"])
    for name, table in model["schema"]["tables"].items():
        _keep_spellings(name, table, model, arrays)
        table["with_parent"] = ["+".join(link["columns"]) for link in table["links"]]
    if target["examples"]:
        _keep_spellings(target["table"], target["examples"], model, arrays)
    converted = {name: model[name] for name in ("schema", "preset", "seed", "cutoff")}
    converted |= {
        "question": _question(target, listed=scope["listed"], of_program="program.json" in old.logic),
        "settings": model["settings"] | {"audit": False, "summaries": 0, "marks": False},
        "task": _task(model["task"]),
        "encoding": model["encoding"] | {"encoders": [one | {"fill": None} for one in model["encoding"]["encoders"]]},
        "layout": layout,
        "visibility": {
            "table": scope["table"],
            "events": not scope["listed"],
            "labels": scope["labels"],
            "label_delay": scope["delay"],
            "ignored_relations": scope["ignored"],
        },
        "sampling": {
            "hops": scope["hops"],
            "whole_graph": scope["whole"],
            "fanout": scope["fanout"],
            "budget": scope["budget"],
            "partitions_after": scope["parts_after"],
        },
        "summaries": [{"kind": "row windows", **model["survey"]}],
        "bookmark": None,
    }
    subject = target["examples"]["links"][0]["table"] if target["examples"] else target["table"]
    return Content(
        model=converted,
        report=old.report,
        trees=old.trees and _trees(old.trees),
        weights=old.weights,
        arrays=arrays,
        keys={subject: keys},
        logic=old.logic,
    )


def _layout(layout: Json) -> Json:
    """A table's salt was its number. Every linked row of an example's own instant was seen, and no link was late."""
    return layout | {
        "tables": [
            table | {"salt": number, "collation": "exact", "period": None}
            for number, table in enumerate(layout["tables"])
        ],
        "links": [
            link
            | {"with_parent": True, "late": False, "history": False, "category": False, "many": False, "when": None}
            for link in layout["links"]
        ],
    }


def _task(task: Json) -> Json:
    """A number had one estimate, which was its median, and no floor."""
    estimates = ["prediction"] if task["kind"] == "regression" else []
    return task | {"estimates": estimates, "variance": 1.0, "floor": None, "stretch": [1.0, 1.0]}


def _trees(trees: Json) -> Json:
    """Boosters were listed forest by forest, and not head by head."""
    boosters = [list(head) for head in zip(*trees["forests"], strict=True)]
    return {
        "share": trees["share"],
        "columns": trees["columns"],
        "boosters": boosters,
        "log_floor": None,
        "start": None,
        "typical_gaps": False,
    }


def _question(target: Json, *, listed: bool, of_program: bool) -> Json:
    question = {name: target[name] for name in ("table", "column", "weight", "amount")}
    if target["examples"] is None:
        return question | {"kind": "column", "label_time": target["label_time"]}
    if of_program:
        kind = "atoms of several arguments" if listed else "atoms of one argument"
    else:
        kind = "listed examples" if listed else "labelled rows"
    return question | {"kind": kind, "file": target["examples"]}


def _arrays(old: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A row was visible from its own time, and had one version."""
    arrays = {}
    for name, array in old.items():
        prefix = next((prefix for prefix in _RENAMED_ARRAYS if name.startswith(prefix)), "")
        arrays[_RENAMED_ARRAYS.get(prefix, "") + name.removeprefix(prefix)] = array
    count = len(arrays["graph/time"])
    arrival = spool.empty(count, np.int64)
    arrival.fill(ALWAYS)
    return arrays | {
        "graph/visible": arrays["graph/time"],
        "graph/arrival": arrival,
        "graph/version_of": np.full(count, -1, np.int32),
        "graph/versions.offsets": np.zeros(count + 1, np.int64),
        "graph/versions.slots": np.empty(0, np.int32),
        "graph/versions.values": np.empty(0, np.int64),
        "features/recorded.offsets": np.zeros(count + 1, np.int64),
        "features/recorded.slots": np.empty(0, np.int32),
        "features/recorded.values": np.empty(0, np.float64),
        "features/counts.offsets": np.zeros(count + 1, np.int64),
        "features/counts.slots": np.empty(0, np.int32),
        "features/counts.values": np.empty(0, np.float32),
    }


def _keep_spellings(name: str, table: Json, model: Json, arrays: Mapping[str, np.ndarray]) -> None:
    """In frames and databases, words such as NULL were values, and 16 bytes were hex digits and not a UUID."""
    numbers = {entry["name"]: number for number, entry in enumerate(model["layout"]["tables"])}
    words = [word for word in (*MISSING, "NA") if word]

    def has_word_as_key(table_name: str) -> bool:
        digests = digest_keys(pl.Series(words), numbers[table_name])
        return bool((find(arrays["graph/index"], arrays["graph/digest"], digests) >= 0).any())

    folded = {word.lower() for word in words}
    had_words = {column: has_word_as_key(name) for column in table["key"]}
    had_words |= {column: False for column, kind in table["columns"].items() if kind in ("category", "text")}
    had_words |= {column: has_word_as_key(link["table"]) for link in table["links"] for column in link["columns"]}
    for encoder in model["encoding"]["encoders"]:
        if encoder["table"] == numbers[name] and encoder["column"] in had_words:
            had_words[encoder["column"]] |= not folded.isdisjoint(encoder["vocabulary"])
    for column, had_word in had_words.items():
        stated = table["formats"].get(column)
        if column != table["time"] and had_word and stated in (None, KEEP_NA):
            table["formats"][column] = stated or KEEP_NULL
        elif column != table["time"] and stated is None:
            table["formats"][column] = HEX
