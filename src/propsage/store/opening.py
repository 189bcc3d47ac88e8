"""Opens whichever kind of store a location names."""

from contextlib import AbstractContextManager
from pathlib import Path

from propsage.sources.stores import Location
from propsage.store import postgresql, sqlite
from propsage.store.log import Log, Store


def open_store(location: Location, *, as_worker: bool = False) -> Store:
    """The store, made if need be. A worker shares a SQLite file with others, whose supervisor has opened it."""
    if isinstance(location, Path):
        return sqlite.SqliteStore(location, as_worker=as_worker)
    return postgresql.PostgresStore(location)


def reading(location: Location) -> AbstractContextManager[Log]:
    """One consistent view, beside which servers may go on writing."""
    return sqlite.reading(location) if isinstance(location, Path) else postgresql.reading(location)
