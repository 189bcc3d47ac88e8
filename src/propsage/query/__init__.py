"""Predictive queries: their syntax, their meaning in plain words, and the labels that they make from a graph.

A query is parsed into records and interpreted over arrays. It is never run as Python or passed to a database.
"""

from propsage.query.binding import bind, find_entity
from propsage.query.names import Catalog
from propsage.query.syntax import QueryError, Written
from propsage.query.terms import Query
from propsage.query.wording import Statement


def parse(text: object) -> Written:
    """Read a query's text. Lark is loaded only now."""
    from propsage.query import parser

    return parser.parse(text)


__all__ = ["Catalog", "Query", "QueryError", "Statement", "Written", "bind", "find_entity", "parse"]
