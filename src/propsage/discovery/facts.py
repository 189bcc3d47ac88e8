"""The figures behind a schema: how full columns are, how well links match, and where rows pile up."""

import polars as pl

from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.profiles import SAMPLE_ROWS
from propsage.errors import Note, plural
from propsage.schema import ColumnFacts, Link, LinkFacts, TableFacts
from propsage.values import as_keys, collated, link_values
from propsage.values.text import KEY_SEPARATOR

_PLACEHOLDER = (
    r"(?i)^(?:unknown|unk|none|null|nil|na|n/a|missing|undefined|default|anonymous|guest|not[ _]?(?:set|available)"
    r"|[-?.]+|-1|0|-?9{3,}|0[-0.]+|127\.0\.0\.1)$"
)
_HUB_FACTOR = 20  # times the rows of a typical value
_HUB_SHARE = 0.05


def _present(values: pl.Series, parent: Draft) -> pl.Series:
    if collation := parent.stated.collation:
        return collated(values, collation).is_in(collated(as_keys(parent.frame, parent.key), collation).implode())
    if len(parent.key) == 1:
        return parent.columns[parent.key[0]].has(values)
    return values.is_in(as_keys(parent.frame, parent.key).implode())


def _keys(draft: Draft, link: Link, frame: pl.DataFrame) -> pl.Series:
    spelling = draft.stated.formats.get(link.column_name) or draft.formats.get(link.column_name)
    return as_keys(link_values(frame, link, spelling)[1], link.columns).drop_nulls()


def _link_facts(draft: Draft, link: Link, parent: Draft | None) -> LinkFacts:
    sample = pl.DataFrame([draft.columns[name].sample for name in link.used])
    values = _keys(draft, link, sample).alias("value")
    if not len(values):
        return LinkFacts(link=link, reason=draft.links[link], matched=None, busiest=None, busiest_share=0, is_hub=False)
    counts = values.value_counts().sort("count", "value", descending=[True, False])
    known = _present(counts["value"], parent) if parent else None
    matched = None if known is None else int(counts["count"].filter(known).sum()) / len(values)
    busiest, most = counts.row(0)
    typical = counts["count"][counts.height // 2]
    suspects = counts.filter(counts["value"].str.contains(_PLACEHOLDER) & (True if known is None else ~known))
    for value, count in suspects.head(3).iter_rows():
        if count > 1 and (count >= 5 * typical or not value.isdigit()):
            rows = int((_keys(draft, link, draft.frame) == value).sum())
            text = (
                f"{value!r} is in {plural(rows, 'row')} and looks like a placeholder; if it means 'not known', "
                "leave it empty"
            )
            draft.warn(link.name, text, rows)
    if matched is not None and matched < 0.5:
        text = f"only {matched:.0%} of its values are in {link.table}; check that both spell their keys the same way"
        draft.notes.append(Note("warning", f"{draft.name}.{link.name}", text))
    return LinkFacts(
        link=link,
        reason=draft.links[link],
        matched=matched,
        busiest=busiest.replace(KEY_SEPARATOR, ", "),
        busiest_share=most / sample.height,
        is_hub=most >= _HUB_FACTOR * typical and most >= _HUB_SHARE * len(values),
    )


def table_facts(draft: Draft, drafts: Drafts) -> TableFacts:
    columns = {
        name: ColumnFacts(
            empty=1 - column.filled if len(column.sample) else 0,
            example=column.values[0][:80] if len(column.values) else None,
            reason=draft.reasons.get(name, "stated"),
        )
        for name, column in draft.columns.items()
    }
    links = tuple(_link_facts(draft, link, drafts.get(link.table)) for link in draft.links)
    return TableFacts(rows=draft.frame.height, sampled=draft.frame.height > SAMPLE_ROWS, columns=columns, links=links)
