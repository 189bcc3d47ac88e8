"""The `tables=` option of a database URL: names, and the views or queries that stand in for tables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from propsage.errors import DataError

THE_REST = "*"  # every table that would be read with no list

_QUERY_START = re.compile(r"(?i)\s*(select|with|table|values)\b(?!\s*(,|$))")
# Quoted text and comments, in which no bracket counts; or else one character.
_SQL_TOKEN = re.compile(r"""(?s)'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|.""")


class StandIn(NamedTuple):
    """What is read under a table's name."""

    text: str  # the name of a view or another table, or a query
    is_query: bool


def parse_table_list(text: str) -> Iterator[tuple[str, StandIn | None]]:
    """Each listed name, with any stand-in. A query ends at its closing bracket or, if it has none, with the list.

    >>> list(parse_table_list("users,cards=live_cards,sales=(SELECT a, b FROM s)"))  # doctest: +NORMALIZE_WHITESPACE
    [('users', None), ('cards', StandIn(text='live_cards', is_query=False)),
     ('sales', StandIn(text='SELECT a, b FROM s', is_query=True))]
    """
    while text := text.lstrip(","):
        name, delimiter, rest = re.split(r"([,=]|\Z)", text, maxsplit=1)
        if delimiter != "=":
            if _QUERY_START.match(name) and re.search(r"(?i)\sfrom\s", text):
                raise DataError("A query in tables= needs the name of its table, as in tables=sales=(SELECT ...).")
            yield name, None
            text = rest
        elif rest.lstrip().startswith("("):
            query, text = _bracketed(rest.lstrip(), name)
            yield name.strip(), _query(query, name)
        elif _QUERY_START.match(rest):
            yield name.strip(), _query(rest, name)
            return
        else:
            other, _, text = rest.partition(",")
            yield name.strip(), StandIn(other.strip(), is_query=False)


def _bracketed(text: str, name: str) -> tuple[str, str]:
    """What the first bracket of some SQL encloses, and what follows it."""
    depth = 0
    for token in _SQL_TOKEN.finditer(text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            rest = text[token.end() :].lstrip()
            if rest and not rest.startswith(","):
                raise DataError(
                    f"The query for {name} goes on after its closing bracket. Put brackets round all of it."
                )
            return text[1 : token.start()], rest
    raise DataError(f"The query for {name} has no closing bracket. If it holds an &, write that as %26.")


def _query(sql: str, name: str) -> StandIn:
    sql = sql.strip().rstrip(";")
    if ";" in _SQL_TOKEN.findall(sql):
        raise DataError(f"The query for {name} has several statements. Give one SELECT.")
    return StandIn(sql, is_query=True)
