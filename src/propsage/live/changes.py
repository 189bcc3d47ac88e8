"""What a request does to the store's entries and to the graph. Nothing here writes or publishes."""

from collections.abc import Mapping

import numpy as np

from propsage import prediction
from propsage.bundle import Description
from propsage.errors import DataError, Note, RequestError
from propsage.graph import Graph
from propsage.live.form import Form
from propsage.live.replay import digests_of
from propsage.live.storage import Entry
from propsage.sources.store import Row


def identify(form: Form, name: str, rows: list[Row]) -> np.ndarray:
    """The rows' digests. A key that comes twice is refused, since either row could be meant."""
    key = form.description.schema.tables[name].key
    try:
        return digests_of(form.description, name, form.frame(name, rows, key or None))
    except DataError as error:
        raise RequestError(str(error), table=name, field="+".join(key)) from None


def added(description: Description, name: str, old: Entry | None, row: Row) -> Entry:
    """A row replaces any other with its key, but keeps that one's label if it has none itself."""
    if old is None:
        return Entry(row, None)
    absent = {column for column in description.target.hidden(name) if row.get(column) is None}
    whole = row | {column: value for column, value in (old.whole or {}).items() if column in absent}
    patch = {column: value for column, value in (old.patch or {}).items() if column in absent}
    if patch and (time := description.target.label_time) and whole.get(time) is not None:
        patch[time] = whole[time]
    return Entry(whole, _keyed(description, name, row, patch))


def changed(description: Description, name: str, old: Entry | None, values: Row) -> Entry:
    """Changes go into a stored row. Those to its label stay in a patch too, as the model may remember another."""
    target, patch = description.target, ((old and old.patch) or {}) | values
    if name == target.table and target.label_time and values.get(target.column, "") is None:
        patch[target.label_time] = None
    if old is None or old.whole is None:
        return Entry(None, patch)
    labels = {column: value for column, value in patch.items() if column in target.hidden(name)}
    if labels and target.label_time and old.whole.get(target.label_time) is not None:
        labels.setdefault(target.label_time, old.whole[target.label_time])
    return Entry(old.whole | values | labels, _keyed(description, name, values, labels))


def _keyed(description: Description, name: str, row: Row, patch: Row) -> Row | None:
    return {column: row[column] for column in description.schema.tables[name].key} | patch if patch else None


def with_patches(form: Form, graph: Graph, entries: Mapping[str, Mapping[bytes, Entry]], notes: list[Note]) -> Graph:
    for name, table in entries.items():
        groups: dict[tuple[str, ...], list[Row]] = {}
        for entry in table.values():
            if entry.patch:
                groups.setdefault(tuple(sorted(entry.patch)), []).append(entry.patch)
        for columns, patches in groups.items():
            graph = prediction.amend(form.description, graph, name, form.frame(name, patches, columns), notes)
    return graph
