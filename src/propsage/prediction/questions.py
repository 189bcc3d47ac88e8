"""Which nodes to score, as of when, and under which keys to return them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage import construct, values
from propsage.arrays.digests import digest_keys, number_distinct
from propsage.batch import Examples
from propsage.bundle import NODE, Bundle, Description
from propsage.errors import DataError, Note, nearest
from propsage.graph import NEVER, UNKNOWN, UNPLACED, WHENEVER, Graph
from propsage.prediction.updates import Frames
from propsage.schema import Schema, TableSchema
from propsage.tables import match_name, match_names

_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2}
TRAIN, VALIDATION, TEST = range(3)


@dataclass(frozen=True, eq=False)
class Questions:
    graph: Graph
    examples: Examples
    keys: pl.DataFrame  # a row per example, as the user gave it


def as_examples(graph: Graph, table: int, nodes: np.ndarray, times: np.ndarray | None = None) -> Examples:
    """Rows of the target table, each at its own time unless others are given."""
    if times is None:
        if not graph.layout.tables[table].dated:
            return Examples(nodes, np.full(len(nodes), WHENEVER))
        times = graph.reader(nodes).get("time")
    return Examples(nodes, np.where(np.abs(times) >= UNKNOWN, UNPLACED, times))


def keyed_nodes(
    graph: Graph, frames: Frames, nodes: Mapping[int, np.ndarray], schema: Schema, name: str, key: Sequence[str]
) -> pl.DataFrame | None:
    """The keys that the frames hold for one table, with NODE. A table made from values has those of its links."""
    table = graph.layout.numbers[name]
    if name in schema.tables:
        if name not in frames:
            return None
        own = schema.tables[name].key
        keys = frames[name][list(own)] if own else pl.DataFrame({"row": np.arange(frames[name].height)})
        return keys.with_columns(pl.Series(NODE, nodes[table]))
    pieces = [
        pl.DataFrame({new: frame[old] for old, new in zip(link.columns, key, strict=True)})
        for link in graph.layout.links
        if link.parent == table and (frame := frames.get(graph.layout.tables[link.table].name)) is not None
    ]
    if not pieces:
        return None
    keys = pl.concat(pieces, how="vertical_relaxed")
    keys = keys.filter(values.as_keys(keys, key).is_not_null())
    found = graph.find(digest_keys(values.as_keys(keys, key), table))
    return keys.with_columns(pl.Series(NODE, found)).unique(NODE, keep="first", maintain_order=True)


def about_rows(
    bundle: Bundle, graph: Graph, frames: Frames, nodes: Mapping[int, np.ndarray], unlabelled: bool, notes: list[Note]
) -> Questions:
    """The frames' rows of the target table; with no frames, the remembered ones, or just those with no label."""
    description, target = bundle.description, bundle.description.target
    name, key = subject(description.schema, target.table, target.examples)
    if target.examples and len(target.examples.links) > 1:
        raise DataError("This model scores combinations of rows, so say which with --at FILE.")
    keys = keyed_nodes(graph, frames, nodes, description.schema, name, key) if frames else None
    if keys is None:
        if frames and not target.listed:
            raise DataError(
                f"The data has no table {name!r}, whose rows this model scores; it has {', '.join(frames)}. "
                "Add that table, or name the rows to score with --at FILE."
            )
        keys = bundle.keys
    if target.listed:
        return about_keys(
            description, graph, keys.drop(NODE).rename(dict(zip(keys.columns, key, strict=False))), name, notes
        )
    if unlabelled and not frames:
        keys = keys.filter(graph.base.labels.lengths[keys[NODE].to_numpy()] == 0)
        if keys.is_empty():
            notes.append(Note("warning", name, "every remembered row has a label. Give new rows to score, or --at"))
    examples = as_examples(graph, description.scope.table, keys[NODE].to_numpy(writable=True))
    return Questions(graph, examples, keys.drop(NODE))


def subject(schema: Schema, table: str, examples: TableSchema | None) -> tuple[str, tuple[str, ...]]:
    """The table whose rows examples are about, and the columns that name one of them."""
    return (examples.links[0].table, examples.links[0].columns) if examples else (table, schema.tables[table].key)


def about_keys(description: Description, graph: Graph, frame: pl.DataFrame, place: str, notes: list[Note]) -> Questions:
    """The rows that a frame names by key, each as of the time beside it, if there is one."""
    target, table = description.target, description.scope.table
    schema = target.examples or description.schema.tables[target.table]
    key = [column for link in schema.links for column in link.columns] if target.examples else list(schema.key)
    if not key:
        raise DataError(f"{target.table} has no key, so {place} cannot name its rows. Give them as data instead.")
    found = match_names(key, frame.columns)
    if missing := [column for column in key if column not in found]:
        raise DataError(f"{place} lacks the key column {missing[0]!r}. {nearest(missing[0], frame.columns)}")
    own_time = description.schema.tables.get(target.table, schema)
    time = match_name(own_time.time, frame.columns) if own_time.time else None
    if time is not None and own_time.time is not None:
        found[own_time.time] = time
    keys = frame[list(dict.fromkeys(found.values()))]
    if others := [column for column in frame.columns if column not in {*keys.columns, target.column, "split"}]:
        notes.append(
            Note("dropped", place, f"the columns {', '.join(others)} are neither the key nor the time", len(others))
        )
    named = pl.DataFrame({new: frame[old] for new, old in found.items()})
    if target.listed:
        if schema.time and time is None:
            now = _just_after_everything(graph, description.steps, len(frame)).alias(schema.time)
            notes.append(
                Note("guessed", place, "no time was given, so rows are scored as of just after the newest row")
            )
            named, keys = named.with_columns(now), keys.with_columns(now)
        return Questions(*_list_examples(description, graph, named, schema, place, notes), keys)

    graph, nodes = construct.add_keys(graph, table, find_entities(named, key, table, place))
    if target.table in description.schema.tables and (unknown := int(graph.reader(nodes).get("stub").sum())):
        notes.append(Note("unmatched", place, f"{unknown:,} keys name no row of {target.table}", unknown))
    times = None
    if own_time.time and time is not None:
        instants = construct.read_times(frame[time], f"{place}.{time}", own_time.formats.get(own_time.time), notes)
        times = instants.fill_null(UNKNOWN).to_numpy()
    return Questions(graph, as_examples(graph, table, nodes, times), keys)


def about_key(description: Description, graph: Graph, parts: list[object], notes: list[Note]) -> Questions:
    """One row, by the parts of its key and perhaps a time. A key that names nothing is an error."""
    target = description.target
    schema = target.examples or description.schema.tables[target.table]
    key = [column for link in schema.links for column in link.columns] if target.examples else list(schema.key)
    columns = [*key, *([schema.time] if schema.time else [])]
    if len(parts) == 1 < len(columns) and isinstance(parts[0], str) and (len(key) > 1 or target.listed):
        parts = list(parts[0].split(",", len(columns) - 1))
    if not 0 < len(key) <= len(parts) <= len(columns):
        wanted = f"is named by {', '.join(key)}" if key else "has no key to be named by"
        raise DataError(f"A row of {target.table} {wanted}, and {len(parts)} values were given.")
    frame = pl.DataFrame({column: [part] for column, part in zip(columns, parts, strict=False)})
    questions = about_keys(description, graph, frame, "The key", notes)
    named = questions.examples.nodes
    if target.listed:
        named = questions.graph.reader(named).get("links").values
    described = not target.listed and target.table in description.schema.tables
    if (named >= len(graph)).any() or (described and graph.reader(named).get("stub").any()):
        raise DataError(
            f"The model remembers no row {', '.join(map(str, parts))!r} of {target.table}. If it is new, give its data."
        )
    return questions


def known_keys(
    bundle: Bundle, graph: Graph, frames: Frames, nodes: Mapping[int, np.ndarray], wanted: np.ndarray
) -> dict[int, str]:
    """The keys, as text, of those wanted nodes that are remembered rows of the target table or the frames' rows."""
    schema, found = bundle.description.schema, dict[int, str]()
    keyed = (keyed_nodes(graph, frames, nodes, schema, name, ()) for name in frames if schema.tables[name].key)
    for keys in (bundle.keys, *keyed):
        if keys is not None and len(keys := keys.filter(pl.col(NODE).is_in(wanted.tolist()))):
            spelt = values.as_keys(keys, keys.drop(NODE).columns).str.replace_all("\x1f", ", ")
            found |= zip(keys[NODE], spelt, strict=True)
    return found


def read_parts(frame: pl.DataFrame, place: str) -> np.ndarray:
    """TRAIN, VALIDATION or TEST for each row, as its `split` column says."""
    column = match_name("split", frame.columns)
    if column is None:
        return np.full(frame.height, TRAIN)
    names = values.as_categories(frame[column])
    parts = names.replace_strict(_PARTS, default=None, return_dtype=pl.Int64)
    if parts.has_nulls():
        row = parts.is_null().arg_true()[0]
        hint = nearest(names[row] or "", ["train", "val", "test"])
        raise DataError(f"{place} has the {column} {names[row] or ''!r} in row {row + 1}. {hint}")
    return parts.to_numpy()


def find_entities(frame: pl.DataFrame, key: Sequence[str], table: int, place: str) -> np.ndarray:
    """The digests of the keys in a labels or --at file."""
    keys = values.as_keys(frame, key)
    if keys.has_nulls():
        row = keys.is_null().arg_true()[0] + 1
        raise DataError(f"{place} has an empty {'+'.join(key)} in row {row}. Fill it in or remove the row.")
    return digest_keys(keys, table)


def _list_examples(
    description: Description, graph: Graph, frame: pl.DataFrame, schema: TableSchema, place: str, notes: list[Note]
) -> tuple[Graph, Examples]:
    """A question that was an example in training is that row. Any other gets a row that nothing else can see."""
    target, table = description.target, description.scope.table
    if schema.time:
        instants = construct.read_times(
            frame[schema.time], f"{place}.{schema.time}", schema.formats.get(schema.time), notes
        )
        frame = frame.with_columns(instants if description.steps else instants.cast(pl.Datetime("us")))
    digests = find_entities(frame.with_columns(instants) if schema.time else frame, schema.key, table, place)
    firsts = number_distinct(digests)[1]
    new = frame[firsts[graph.find(digests[firsts]) < 0]]
    rows = construct.parse(new, target.table, schema, graph.layout, schema.columns, notes)
    graph, added = construct.add_tables(graph, [rows], description.encoding, notes)
    construct.note_links(graph, [rows], added, set(description.schema.tables), notes)
    examples, unseen = as_examples(graph, table, graph.find(digests)), added[table]
    return graph.with_rows(unseen, replace(graph.reader(unseen).rows(), time=np.full(len(unseen), NEVER))), examples


def _just_after_everything(graph: Graph, steps: bool, count: int) -> pl.Series:
    newest = max(int(rows.time[rows.time < UNKNOWN].max(initial=0)) for rows in (graph.base, graph.overlay))
    return pl.repeat(newest + 1, count, dtype=pl.Int64, eager=True).cast(pl.Int64 if steps else pl.Datetime("us"))
