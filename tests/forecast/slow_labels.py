"""Labels the slow and obvious way: a loop over dates, entities and rows, in plain Python and exact fractions."""

import calendar
from datetime import timedelta
from fractions import Fraction

FUNCTIONS = "COUNT", "COUNT_DISTINCT", "SUM", "AVG", "MIN", "MAX", "FIRST", "LAST"


def moved(time, count, unit):
    if unit == "steps":
        return time + count
    if unit != "months":
        return time + timedelta(**{unit: count})
    year, month = divmod(time.year * 12 + time.month - 1 + count, 12)
    return time.replace(year=year, month=month + 1, day=min(time.day, calendar.monthrange(year, month + 1)[1]))


def aggregate(function, rows, column, now, start, end, unit, where=lambda row: True):
    """`rows` are one entity's, as dictionaries with a time under "at". With no column, whole rows are counted."""
    found = []
    for row in rows:
        if row["at"] is None or row["at"] >= moved(now, end, unit):
            continue
        if start is not None and row["at"] < moved(now, start, unit):
            continue
        value = 1 if column is None else row[column]
        if value is not None and where(row) is True:
            found.append((row["at"], Fraction(str(value))))
    numbers = [value for _, value in found]
    if function == "COUNT":
        return len(numbers)
    if function == "COUNT_DISTINCT":
        return len(set(numbers))
    if function == "SUM":
        return sum(numbers)
    if not numbers:
        return None
    return {
        "AVG": sum(numbers) / len(numbers),
        "MIN": min(numbers),
        "MAX": max(numbers),
        "FIRST": min(found)[1],
        "LAST": max(found)[1],
    }[function]


def above(value, limit):
    return None if value is None else value > limit


def both(first, second):
    return False if False in (first, second) else None if None in (first, second) else True


def either(first, second):
    return opposite(both(opposite(first), opposite(second)))


def opposite(value):
    return None if value is None else not value


def slow_labels(rows_by_entity, created, dates, target, condition):
    """{(entity, date): label}. An entity that `created` has no time for exists from its first row."""
    labels = {}
    for now in dates:
        for entity, rows in rows_by_entity.items():
            start = created.get(entity) or min((row["at"] for row in rows if row["at"] is not None), default=None)
            is_asked = start is not None and start < now and condition(rows, now) is True
            if is_asked and (label := target(rows, now)) is not None:
                labels[entity, now] = float(label)
    return labels
