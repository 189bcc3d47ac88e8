"""The rule of what an example may see, in plain Python over dictionaries; and random writes to try it on.

A row is named by its table and its key. Times are microseconds, on a grid of half hours so that ties are common.
"""

from dataclasses import dataclass, replace
from itertools import count

from propsage.graph import ALWAYS, UNKNOWN
from propsage.schema import Link, Schema, TableSchema

HOUR = 3_600_000_000
TIMES = [HOUR + half * HOUR // 2 for half in range(10)]
LABEL_DELAY = HOUR // 2


def _table(links=None, **entries):
    """Every table has a number `x`. One with `known` has a number `y` too, and the date `done`."""
    columns = {"x": "number"} | ({"y": "number", "done": "ignore"} if "known" in entries else {})
    links = tuple(Link(columns=(column,), table=parent) for column, parent in (links or {}).items())
    return TableSchema(key=("id",), links=links, columns=columns | entries.pop("columns", {}), **entries)


SCHEMA = Schema(
    tables={
        "orders": _table(
            {"user": "users", "refund": "refunds", "device": "devices"},
            time="at",
            arrival="loaded",
            known={"y": "done", "device": "done"},
            late_links=("refund",),
            columns={"label": "boolean"},
        ),
        "users": _table({"last": "orders"}, time="at", known={"y": "done"}, late_links=("last",)),
        "refunds": _table({"user": "users"}, time="at"),
        "lines": _table({"order": "orders"}),  # takes its order's time
        "checks": _table({"order": "orders"}, time="at", arrival="loaded", with_parent=("order",)),
        "alerts": _table({"order": "orders"}, time="at", known={"y": "done"}),
        "totals": _table({"user": "users"}, time="at", period="hour"),
        "plans": _table({"user": "users"}, time="at", history="user"),
        "logins": _table({"user": "users", "device": "devices"}, time="at", arrival="loaded"),  # edges
    }
)
KEYS = {"orders": 8, "users": 3, "refunds": 3, "devices": 2}  # other tables have five


@dataclass(frozen=True, kw_only=True)
class Write:
    table: str
    action: str  # "receive", "amend" or "remove"
    rows: list[dict]
    received: int | None = None
    restart: bool = False


def draw_writes(chance, later_writes, *, always_received):
    """A file of every table, and then some writes. No two writes of a row have the same `x`."""
    serial = count(1)

    def draw_row(name, key):
        table = SCHEMA.tables[name]
        row = {"id": key, "x": float(next(serial))}
        for link in table.links:
            row[link.name] = None if chance.random() < 0.1 else chance.randrange(KEYS[link.table])
        if table.time:
            row["at"] = chance.choice(TIMES) if name == "orders" or chance.random() < 0.9 else None
        if table.history and row["at"]:
            row["at"] += int(row["x"])  # so that one version is the newest
        if table.arrival:
            row["loaded"] = chance.choice(TIMES) if chance.random() < 0.4 else None
        if table.known:
            row |= {"y": row["x"] + 0.5, "done": chance.choice([None, *TIMES])}
        if "label" in table.columns:
            row["label"] = chance.choice([None, False, True])
        return row

    def draw_rows(name, share):
        keys = range(KEYS.get(name, 5))
        return [draw_row(name, key) for key in chance.sample(keys, max(1, round(share * len(keys))))]

    def draw_patch(name):
        """As the server demands, a date comes with all that it dates."""
        table = SCHEMA.tables[name]
        groups = [[link.name] for link in table.links if link.name not in table.known]
        groups += [["done", *table.known]] if table.known else []
        groups += [["label"]] if "label" in table.columns else []
        columns = ["id", "x", *chance.choice([[], *groups])]
        return [{column: row[column] for column in columns} for row in draw_rows(name, 0.4)]

    writes = [Write(table=name, action="receive", rows=draw_rows(name, 0.7)) for name in SCHEMA.tables]
    for received in sorted(chance.choices([ALWAYS, *TIMES], k=later_writes)):
        name = chance.choice([*SCHEMA.tables, "orders", "orders", "users"])
        action = chance.choices(["receive", "amend", "remove"], [5, 4, 1])[0]
        is_recorded = always_received or chance.random() < 0.7
        writes.append(
            Write(
                table=name,
                action=action,
                rows=draw_patch(name) if action == "amend" else draw_rows(name, 0.4),
                received=received if is_recorded else None,
                restart=is_recorded and action == "receive" and chance.random() < 0.15,
            )
        )
    return writes


@dataclass(frozen=True)
class Version:
    since: int  # later examples read these values; ALWAYS for a row's first
    received: int
    values: dict


class SlowGraph:
    def __init__(self, writes):
        self.rows = {}
        for write in writes:
            for values in write.rows:
                self._write((write.table, values["id"]), values, write)

    def _write(self, row, values, write):
        received = ALWAYS if write.received is None else write.received
        if write.action == "remove":
            self.rows.pop(row, None)
            return
        if row not in self.rows:
            if write.action == "receive":
                self.rows[row] = [Version(ALWAYS, received, values)]
            return
        versions = self.rows[row]
        if write.action == "receive":  # a whole row with no label keeps the one that it had
            values = {column: value for column, value in values.items() if (column, value) != ("label", None)}
        own_time = versions[0].values.get("at", ALWAYS) or UNKNOWN
        if received > ALWAYS and own_time <= received and not write.restart:  # an example may have read the row
            earlier = [version for version in versions if version.since < received]
            self.rows[row] = [*earlier, Version(received, received, versions[-1].values | values)]
            return
        self.rows[row] = [
            replace(
                version,
                received=received if write.action == "receive" else max(received, version.received),
                values=version.values | values,
            )
            for version in versions
        ]

    def values(self, row, now):
        """The row's values as of a time, with those that were not filled in yet empty."""
        values = [version.values for version in self.rows[row] if version.since < now][-1]
        done = values.get("done")
        is_filled = done is not None and done < max(now, values["at"] or ALWAYS)
        return values if is_filled else values | dict.fromkeys(SCHEMA.tables[row[0]].known)

    def times(self, row, version=None):
        """When a version's event was, and after when it is seen. A row's are those of its first version."""
        if row not in self.rows:
            return (ALWAYS, ALWAYS) if row[0] == "devices" else (UNKNOWN, UNKNOWN)
        version = version or self.rows[row][0]
        values = version.values
        if row[0] == "lines":
            time, end = (ALWAYS, ALWAYS) if values["order"] is None else self.times(("orders", values["order"]))
        else:
            time = values["at"] or UNKNOWN
            end = time + HOUR - 1 if SCHEMA.tables[row[0]].period and values["at"] else time
        return time, max(end, version.since, version.received, values.get("loaded") or ALWAYS)

    def direct_limit(self, example, now):
        """An example at its own time also sees what came with it."""
        time, visible = self.times(example)
        return max(now, visible) + 1 if time == now else now

    def is_visible(self, row, now, direct):
        time, visible = self.times(row)
        return visible < now or (visible < direct and time <= now and row[0] != "orders")

    def parents(self, row, now):
        """Link -> parent."""
        if row not in self.rows:
            return {}
        table = SCHEMA.tables[row[0]]
        values = self.values(row, now)
        parents = {link.name: (link.table, values[link.name]) for link in table.links if values[link.name] is not None}
        return {
            link: parent
            for link, parent in parents.items()
            if link not in table.late_links or self.times(parent)[1] < now
        }

    def children(self, parent, name, link, now, direct):
        """The rows of a table that have named the parent by a link, each with its edge's far end; oldest first."""
        table = SCHEMA.tables[name]
        if link in table.late_links and self.times(parent)[1] >= now:
            return []
        limit = direct if name == "lines" or link in table.with_parent else now
        edges = []
        for row, versions in self.rows.items():
            for version, following in zip(versions, [*versions[1:], None], strict=True):
                values = version.values
                if row[0] != name or values[link] != parent[1]:
                    continue
                time, visible = self.times(row, version)
                if link in table.known:
                    if values["done"] is None or (following and values["done"] >= max(following.since, time)):
                        continue
                    visible = max(visible, values["done"])
                far = row
                if name == "logins":
                    (other,) = (other for other in table.links if other.name != link)
                    far = other.table, values[other.name]
                if visible < limit and far[1] is not None:
                    edges.append((visible, time, row, far))
        return list(dict.fromkeys((row, far) for _, _, row, far in sorted(edges)))

    def label(self, row, now):
        values = self.values(row, now)
        return values.get("label") if row[0] == "orders" and values["at"] + LABEL_DELAY < now else None


def links_into(name):
    """Each table and link that points at a table."""
    return [(child, link.name) for child, table in SCHEMA.tables.items() for link in table.links if link.table == name]
