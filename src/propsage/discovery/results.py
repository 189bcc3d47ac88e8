"""A finished draft as a table's schema."""

import polars as pl

from propsage.discovery import clocks, kinds
from propsage.discovery.draft import Draft, Drafts
from propsage.errors import Note
from propsage.schema import DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA, KEEP_NULL, Kind, TableSchema
from propsage.values.text import MISSING


def _target_kind(draft: Draft, name: str) -> Kind:
    given = draft.stated.columns.get(name)
    if given not in (None, "ignore", "text", "number", "category"):
        return given
    kind, evidence = kinds.label_kind(draft.columns[name])
    if given is None or given in ("ignore", "text"):
        draft.guess((name,), f"is predicted as a {kind}", evidence)
        return kind
    if kind != given:
        draft.warn(name, f"it is predicted as a {given}, as the schema says, though {evidence}")
    return given


def _own_kind(draft: Draft, name: str, target: str | None) -> tuple[Kind, str]:
    """A column's kind if nothing were hidden, and the evidence for it."""
    column = draft.columns[name]
    if name == target:
        return _target_kind(draft, name), "it is the target"
    if name in draft.reserved:
        return "date", "it is the label time"
    if given := draft.stated.columns.get(name):
        return given, "stated"
    if name in draft.time_parts:
        return "number" if column.shape == "whole" else "category", "it is part of the time"
    if any(link.when and link.when.column == name for link in draft.links):
        return "category", "it says which table a link is to"
    if name in draft.known.values():
        return "date", "it holds dates"
    kind, evidence = kinds.feature_kind(column, is_date=name in draft.dates)
    if kind == "ignore" and name in draft.kept and column.shape == "whole":
        return "number", "it is kept"
    return kind, evidence


def _kept_words(series: pl.Series) -> str | None:
    """The format that keeps words such as NA as values, if the reader left any in the column."""
    if series.dtype != pl.String:
        return None
    if series.is_in([word for word in MISSING if word]).any():
        return KEEP_NULL
    return KEEP_NA if (series == "NA").any() else None


def share_kept_words(drafts: Drafts) -> None:
    """A link may come to hold a word such as NA wherever the key that it points at does."""
    for draft in drafts.values():
        for link in draft.links:
            parent = drafts.get(link.table)
            key = parent.columns[parent.key[0]] if parent and len(parent.key) == 1 else None
            if key and key.shape == "string" and (kept := _kept_words(key.series)):
                own = _kept_words(draft.frame[link.column_name])
                draft.formats[link.column_name] = KEEP_NULL if own == KEEP_NULL else kept


def _formats(draft: Draft, columns: dict[str, Kind]) -> dict[str, str]:
    times = [name for name in draft.columns if name in (draft.time, draft.arrival) or columns.get(name) == "date"]
    for name in times:
        clocks.settle_format(draft, name, vital=name in {draft.time, draft.arrival, *draft.reserved})
    for name, column in draft.columns.items():
        kind = columns.get(name)
        if name in times:
            if column.shape == "empty" and draft.time in draft.formats:
                draft.formats.setdefault(name, draft.formats[draft.time])
        elif kind == "number" and column.series.dtype == pl.String and column.decimal_mark:
            draft.formats[name] = column.decimal_mark
        elif kind in (None, "category", "text") and (kept := _kept_words(column.series)):
            draft.formats.setdefault(name, kept)
    stated = {
        name: fmt
        for name, fmt in draft.stated.formats.items()
        if name not in times and (fmt not in (DECIMAL_COMMA, DECIMAL_POINT) or columns.get(name) == "number")
    }
    return draft.formats | stated


def _hide_with_types(draft: Draft) -> None:
    """A link by type tells its row's type, so it is hidden for as long as that is."""
    for column, type_column in {(link.column_name, link.when.column) for link in draft.links if link.when}:
        evidence = f"its link would tell {type_column}"
        if type_column in draft.never | draft.unread:
            draft.set_never(column, evidence, undated_too=type_column in draft.unread)
        elif type_column in draft.known and column not in draft.known:
            draft.set_known(column, draft.known[type_column], evidence)


def table_schema(draft: Draft, target: str | None) -> TableSchema:
    """Settle the kinds and formats, and take out what is never read."""
    _hide_with_types(draft)
    order = list(draft.columns)
    hidden = draft.never | draft.unread
    links = sorted(draft.all_links.items(), key=lambda entry: [order.index(name) for name in entry[0].columns])
    draft.links = {link: evidence for link, evidence in links if link.column_name not in hidden}
    draft.lists = {}
    structure = {*draft.key, draft.time, draft.arrival, *draft.linked}
    own_kinds: dict[str, Kind] = {}
    for name in (name for name in order if name not in structure):
        own_kinds[name], evidence = _own_kind(draft, name, target)
        if name not in hidden and name != target:
            draft.reasons[name] = evidence
        is_dropped = name in hidden or (own_kinds[name] == "ignore" and name not in draft.stated.columns)
        if is_dropped and draft.frame.height:
            draft.notes.append(Note("dropped", f"{draft.name}.{name}", f"ignored: {draft.reasons[name]}"))
    # What is ignored anyway needs no hiding.
    unused = {name for name, kind in own_kinds.items() if kind == "ignore"} - draft.unread
    draft.hidden = [entry for entry in draft.hidden if entry.place.removeprefix(f"{draft.name}.") not in unused]
    linked = {link.name for link in draft.links}
    return TableSchema(
        key=draft.key,
        time=draft.time,
        time_parts=draft.time_parts,
        links=tuple(draft.links),
        columns={name: "ignore" if name in hidden else kind for name, kind in own_kinds.items()},
        formats=_formats(draft, own_kinds),
        encoding=draft.stated.encoding,
        collation=draft.stated.collation or "exact",
        arrival=draft.arrival,
        period=draft.period,
        known={name: date for name, date in draft.known.items() if name not in unused},
        late_links=tuple(name for name in draft.late_links if name in linked),
        with_parent=tuple(name for name in draft.with_parent if name in linked),
        history=draft.history,
        never={name: kind for name, kind in own_kinds.items() if name in draft.never - unused},
        kept=tuple(sorted(draft.kept)),
        declined=draft.stated.declined,
    )
