"""Columns that restate a count, a total, a flag or the latest value of an entity's rows over all time.

Such a column may be in the entity's own table, in a table beside it, or repeated on each of its rows. It may be a
little stale, so it is compared with the aggregate as it stood at any moment in the last part of the data.
"""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np

from propsage.discovery import comparisons, history
from propsage.discovery.aggregates import FEW_VALUES, Aggregate, aggregates
from propsage.discovery.comparisons import Suspect
from propsage.discovery.families import Members, sample_family
from propsage.discovery.measures import ENOUGH, commonest, share, standard_ranks
from propsage.discovery.samples import Database, times_at
from propsage.discovery.screening import Screen

_MOST_COLUMNS = 200  # of one table
_AT_ONCE = 64  # aggregates


def _suspects(members: Members) -> Iterator[Suspect]:
    """The columns of a table that have one value for each entity."""
    draft = members.draft
    own_link = members.link.columns if members.link else ()
    one_row_each = members.is_first.all() and (not own_link or not draft.time or own_link == draft.key)
    for column in draft.inputs[:_MOST_COLUMNS]:
        name = column.name
        is_dated_already = name in draft.late_links or draft.known.get(name, name) != name
        if is_dated_already or name in own_link or column.shape in ("list", "vector") or not draft.may_hide(name):
            continue
        if one_row_each or members.variation(name) == 0:
            numbers = times_at(draft, name, members.rows) if name in draft.dates else members.numbers(column)
            if np.isnan(numbers).all() and len(column.distinct) <= FEW_VALUES:  # a status is as good as a flag
                numbers = (members.codes(name) != commonest(members.codes(name))).astype(np.float64)
            codes = members.by_entity(members.codes(name), members.is_first)
            yield Suspect(members, column, codes, members.by_entity(numbers, members.is_first))


def _why_restated(suspect: Suspect, aggregate: Aggregate, alike: float, label: str | None) -> str | None:
    """Compare a column with one aggregate. `alike` is their rank correlation."""
    source = aggregate.members
    is_count = aggregate.kind == "count"
    of_label = label in aggregate.columns
    if is_count and (suspect.is_date or not aggregate.columns) and comparisons.follows_last_time(suspect, aggregate):
        return f"it follows the time of the latest row of {source.draft.name}"
    if suspect.is_date:
        return None
    is_rescaled = is_count and not suspect.is_flag and alike >= 0.995 and len(np.unique(aggregate.final)) >= 5
    if is_rescaled or (
        alike >= 0.5 and not suspect.is_flag and comparisons.equals(suspect, aggregate, of_label=of_label)
    ):
        return f"it restates {aggregate.description} over all time"
    # Where all of an entity's rows have one label, a flag that agrees may as well be its cause.
    if not is_count or (label and of_label and not source.varies(label)):
        return None
    if comparisons.flags_a_count(suspect, aggregate):
        return f"it says whether {aggregate.description} is ever above zero"
    if of_label and alike >= 0.6 and comparisons.counts_some_rows(suspect, source):
        return f"it counts some rows of {source.draft.name}, and goes with {aggregate.description}"
    return None


def _restatements(
    source: Members, screen: Screen, is_tried: np.ndarray, label: str | None
) -> Iterator[tuple[Suspect, str, bool]]:
    """Each tried column that restates something of a table's rows, with the evidence and whether that is the label."""
    draft = source.draft
    for name in filter(None, [label, *(column.name for column in draft.inputs[:_MOST_COLUMNS])]):
        if suspects := list(compress(screen.suspects, is_tried & screen.for_latest(source, name))):
            for suspect in comparisons.holding_the_latest(suspects, source, name):
                yield suspect, f"it restates the latest {draft.name}.{name}", name == label
    remaining = aggregates(source, label)
    while some := list(islice(remaining, _AT_ONCE)):
        for row, column in np.argwhere(screen.for_aggregates(some) & is_tried):
            aggregate = some[row]
            suspect = screen.suspects[column]
            if suspect.members.draft is draft and suspect.column.name in aggregate.columns:
                continue
            alike = float(suspect.ranks @ standard_ranks(aggregate.final[suspect.present]))
            if evidence := _why_restated(suspect, aggregate, alike, label):
                yield suspect, evidence, label in aggregate.columns


def _comes_after(source: Members, holder: Members) -> bool:
    """Whether some of the source's rows are later than the rows that hold a column, and so unknown to them."""
    written_together = holder.link is None and source.link and source.link.name in source.draft.with_parent
    if written_together or np.isnan(source.times).all():
        return False
    written = holder.by_entity(holder.times, holder.is_first)[source.owners]
    return np.isnan(holder.times).all() or share(source.times > written) >= 0.02


def _hide_current_flags(members: Members) -> None:
    """A flag that marks each entity's newest row tells the older ones that another is coming."""
    draft = members.draft
    if members.link is None or not draft.time or (~members.is_last).sum() < ENOUGH:
        return
    for column in draft.features:
        if len(column.distinct) <= 2 and column.name not in draft.known:
            codes = members.codes(column.name)
            current = codes == commonest(codes[members.is_last])
            if min(share(current[members.is_last]), share(~current[~members.is_last])) >= 0.98:
                marks = f"marks the newest row of each {members.link.name}"
                draft.hide(column.name, f"it {marks}")
                history.mark_history(draft, members.link, f"{column.name} {marks}")


def _hide_in_family(database: Database, table: str, *, dated: bool) -> None:
    family = sample_family(database, table)
    direct = [members for members in family if members.link is None or members.link.table == table]
    for members in direct if dated else ():
        _hide_current_flags(members)
    suspects = [suspect for members in direct for suspect in _suspects(members)]
    if not suspects:
        return
    screen = Screen(suspects)
    holders = {suspect.members for suspect in suspects}
    for source in family:
        if source.link is None or source.link.name in source.draft.late_links:
            continue
        label = database.target if source.draft is database.examples else None
        earlier = {holder for holder in holders if dated and _comes_after(source, holder)}
        sums_up_labels = label is not None and not source.is_first.all()
        is_tried = np.array([suspect.members in earlier or sums_up_labels for suspect in suspects])
        explained = set()  # by the plainest aggregate that fits: a count of all rows is near that of the negatives
        for suspect, evidence, of_label in _restatements(source, screen, is_tried, label) if is_tried.any() else ():
            if suspect not in explained and (of_label or suspect.members in earlier):
                suspect.members.draft.hide(suspect.column.name, evidence, undated_too=not dated)
            explained.add(suspect)


def hide_restated(database: Database, *, dated: bool) -> None:
    """Hide restated aggregates from dated examples, and those of the label from all."""
    for table, links in list(database.children.items()):
        children = {child for child, _ in links}
        children |= {lower for child in children for lower, _ in database.children[child.name]}
        has_labels = database.target is not None and database.examples in children
        if has_labels or (dated and any(map(database.is_dated, children))):
            _hide_in_family(database, table, dated=dated)
