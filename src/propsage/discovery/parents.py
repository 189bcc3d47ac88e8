"""What the times of linked rows say of each other: load dates, links that are set later, and rows written together."""

from collections import defaultdict

import numpy as np
import polars as pl

from propsage.discovery import clocks, filled_in, names, time_names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import (
    ENOUGH,
    NEARLY_ALL,
    SOME,
    both_filled,
    correlation,
    is_bulk,
    share,
    spread,
    top_share,
    whole_days,
)
from propsage.discovery.samples import Database, Mentions, naming_share, parent_rows, rows_of, times_at
from propsage.discovery.time_names import Role
from propsage.schema import Link
from propsage.values.numeric_times import DAY


def _is_long_lived(mentions: Mentions) -> bool:
    """Whether rows point at one parent over a long time, as at a customer, and not in one batch, as at a payout."""
    if not mentions.is_usual:
        return False
    if names.is_actor(names.stem(mentions.link.column_name)):
        return True
    by_parent = pl.DataFrame({"row": mentions.rows, "time": mentions.times}).group_by("row")
    lives = by_parent.agg(pl.len(), life=pl.max("time") - pl.min("time")).filter(pl.col("len") > 1)["life"]
    if len(lives) < 3:
        return mentions.child.columns[mentions.link.columns[0]].repeats
    return bool(np.median(lives.to_numpy()) > spread(mentions.times) / 8)


def _why_not_its_time(database: Database, draft: Draft, time: str) -> str | None:
    """Why a parent's date cannot be when it began, if the rows that point at it show that."""
    for mentions in database.mentions(draft):
        own, theirs = both_filled(times_at(draft, time, mentions.rows), mentions.times)
        after = own > theirs + (0 if database.in_steps else DAY)
        if after.sum() < ENOUGH or share(after) < SOME or not mentions.is_usual:
            continue
        evidence = f"{share(after):.0%} of the rows of {mentions.child.name} come before it"
        few_instants = top_share(own[after] // DAY, 5) >= 0.8 and len(np.unique(mentions.rows)) > 2 * ENOUGH
        unrelated = correlation(own[after], theirs[after]) < 0.5 and spread(theirs[after]) > 7 * DAY
        if few_instants and unrelated and not database.in_steps:
            return f"it is a load date: {evidence}, and it sits at a few instants that do not follow theirs"
        # A few rows may well come before a sign-up, as a guest's orders do.
        believable = time_names.says_creation(time) and share(after) < 0.5
        if draft is not database.examples and not believable and _is_long_lived(mentions):
            return f"it is not when the row began: {evidence}"
    return None


def _is_no_log(database: Database, draft: Draft, time: str) -> bool:
    """Whether a table that only `updated_at` dates has a row for each entity, and so just extends that entity."""
    for link in draft.links if time_names.role(time, draft.name) == Role.UPDATE else ():
        parent = database.drafts.get(link.table)
        if parent is None or parent is database.examples or draft.frame.height < 0.9 * parent.frame.height:
            continue
        in_use = any(one.child is not draft and _is_long_lived(one) for one in database.mentions(parent))
        if in_use and not draft.columns[link.columns[0]].repeats:
            return True
    return False


def _why_a_load_stamp(database: Database, draft: Draft, time: str, load_days: dict[float, set[str]]) -> str | None:
    """Why a table's one date is that of a bulk load, if its name or the other tables show that."""
    days = times_at(draft, time, rows_of(draft)) // DAY
    if clocks.in_steps(draft) or len(days) < ENOUGH or top_share(days, 3) < 0.9:
        return None
    if others := sorted(load_days.get(float(np.nanmedian(days)), set()) - {draft.name}):
        return f"it is a load date: nearly all rows share its day, as do those of {others[0]}"
    if time_names.role(time, draft.name) == Role.LOAD:
        return "it is a load date: nearly all rows share its day"
    return None


def _load_days(database: Database) -> dict[float, set[str]]:
    """The days on which tables that have a time of their own were also stamped in bulk."""
    stamped: dict[float, set[str]] = defaultdict(set)
    for draft in database.drafts.values():
        if draft.time is None or database.in_steps:
            continue
        rows = rows_of(draft)
        for name in draft.dates.keys() - {draft.time}:
            stamps = times_at(draft, name, rows)
            if not np.isnan(stamps).any() and is_bulk(stamps, times_at(draft, draft.time, rows)):
                for day in np.unique(stamps // DAY):
                    stamped[day].add(draft.name)
    return stamped


def reject_false_times(database: Database) -> None:
    """Take away the times that turn out to be load dates or stamps of updates, and choose again."""
    load_days = _load_days(database)
    for draft in sorted(database.drafts.values(), key=lambda draft: bool(database.children[draft.name])):
        while (time := draft.time) and not draft.versions and draft.may_hide(time):
            reason = _why_a_load_stamp(database, draft, time, load_days) or _why_not_its_time(database, draft, time)
            if reason and draft.stated.time:
                draft.warn(time, f"it is the rows' time, as was stated, though {reason}")
            elif reason:
                draft.hide(time, reason)
            elif not draft.stated.time and draft is not database.examples and _is_no_log(database, draft, time):
                draft.time = None  # and the column is then hidden as any stamp of updates is
            if time not in draft.never:
                break
            clocks.choose_date(draft, database.drafts, is_parent=True)


def _linked_times(database: Database, draft: Draft, link: Link, parent: Draft) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of a link's rows: when each was, or was first in use, and the time of the row that it names."""
    mentions = [] if draft.time else [one for one in database.mentions(draft) if one.child.time]
    if mentions:
        rows = np.concatenate([one.rows for one in mentions])
        own = np.concatenate([one.times for one in mentions])
    else:
        rows = rows_of(draft, link.columns[0])
        own = database.times(draft, rows, but=link)
    named = parent_rows(draft, link, parent, rows)
    return both_filled(own[named >= 0], database.times(parent, named[named >= 0]))


def _why_late(database: Database, draft: Draft, link: Link, parent: Draft) -> str | None:
    """Why a link was empty when its row was made."""
    naming = naming_share(draft, link, parent)
    is_entity = any(map(_is_long_lived, database.mentions(draft)))
    # Were an event's link set later, its newest rows would still lack it. This one names something that was planned.
    if naming == 1 and draft.time and not is_entity:
        return None
    # An undated row that nearly always has this link takes its time from it.
    if naming >= 0.9 and not draft.time and (draft is database.examples or not is_entity):
        return None
    own, theirs = _linked_times(database, draft, link, parent)
    if len(own) < ENOUGH:
        return None
    if whole_days(theirs) and not whole_days(own):
        own = own - own % DAY
        if naming < 0.9 and share(theirs >= own) >= NEARLY_ALL:
            return f"the rows of {link.table} that it names are of the same day or later"
    later = share(theirs > own)
    if later >= SOME and (naming < 0.9 or not draft.time or share(theirs < own) < 0.1):
        return f"{later:.0%} of the rows of {link.table} that it names are made later"
    return None


def _hide_what_comes_with(database: Database, draft: Draft, link: Link, parent: Draft) -> None:
    """Hide the columns that are set with a late link, as a `refund_reason` is. No date in their row can date them."""
    rows = rows_of(draft, link.columns[0])
    waiting = parent_rows(draft, link, parent, rows) < 0
    for name in filled_in.set_only_after(draft, rows, database.times(draft, rows), waiting):
        if name not in draft.linked:
            draft.hide(name, f"it is empty, or keeps a default, on the rows where {link.name} is")


def find_late_links(database: Database) -> None:
    """Find the links that are set once a later row is made, as `refund_id` is."""
    for draft in database.drafts.values():
        if draft.stated.late_links is not None or "late_links" in draft.stated.declined:
            draft.late_links = [name for name in draft.stated.late_links or () if name not in draft.kept]
            for name in draft.late_links:
                draft.report(name, "empty until the row that it names can be seen", "the schema says so")
            continue
        for link in draft.links:
            parent = database.drafts.get(link.table)
            is_identity = link.columns == draft.key or link.name == draft.history
            if parent is None or not parent.time or is_identity or not draft.may_hide(link.column_name):
                continue
            if evidence := _why_late(database, draft, link, parent):
                draft.late_links.append(link.name)
                draft.report(link.column_name, "empty until the row that it names can be seen", evidence)
                _hide_what_comes_with(database, draft, link, parent)


def find_rows_written_together(database: Database) -> None:
    """Find the children that nearly all share their parent's instant, as an order's lines do."""
    for draft in database.drafts.values():
        stated = draft.stated.with_parent is not None or "with_parent" in draft.stated.declined
        for link in draft.links if draft.time else ():
            parent = database.drafts.get(link.table)
            if parent is None or link.name in draft.late_links or not database.is_dated(parent):
                continue
            own, theirs = _linked_times(database, draft, link, parent)
            together = share(own == theirs)
            if link.name in (draft.stated.with_parent or ()) or (together and link.column_name in draft.kept):
                draft.with_parent.append(link.name)
            elif together >= NEARLY_ALL and not stated:
                draft.with_parent.append(link.name)
                draft.guess(link.columns, "is written with its parent", f"{together:.0%} of the rows share its time")
            elif together >= SOME and (database.examples is parent or (together >= 0.5 and not database.has_question)):
                evidence = "the schema says so" if stated else f"only {together:.0%} of them share its instant"
                draft.report(
                    link.column_name, f"a row of {link.table} does not see these rows at its own instant", evidence
                )
