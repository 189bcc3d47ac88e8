"""Opening a database, and saying plainly what its driver objects to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from propsage.errors import DataError
from propsage.sources.databases.address import Address
from propsage.sources.databases.duckdb import DuckDB
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.mysql import MySQL
from propsage.sources.databases.postgresql import PostgreSQL
from propsage.sources.databases.sqlite import SQLite

ENGINES: dict[str, type[Engine]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgresql": PostgreSQL, "mysql": MySQL}

# The first advice is given for which the driver's message holds any of the words.
_ADVICE = {
    "Check that the certificate is this server's, and that its authority is the one given.": ("certificate",),
    "Check the user name and password.": ("password", "access denied", "authentication"),
    "Check that the server is up at that host and port.": ("refused", "can't connect", "timeout expired", "resolve"),
    "It may be cut short, damaged or encrypted.": ("malformed", "not a valid", "corrupt", "could not read"),
    "This program has it open in another way. Close it first, or pass its tables as frames.": (
        "different configuration",
        "file handle conflict",
    ),
    "Another program is using it; try again when that has finished.": (" lock", "deadlock"),
}


def describe_failure(address: Address, error: Exception, action: str) -> str:
    """That a database cannot be "read", say, with the first line of its reason and some advice."""
    message = error.strerror if isinstance(error, OSError) else error.args and error.args[-1]
    reason = str(message or error).strip().partition("\n")[0].rstrip(".")
    advice = next((advice for advice, signs in _ADVICE.items() if any(sign in reason.lower() for sign in signs)), "")
    return f"{address.shown} cannot be {action}: {reason[:300]}. {advice}".strip()


@contextmanager
def connected(address: Address, *, writing: bool = False) -> Iterator[Engine]:
    """An engine inside a transaction, which is undone unless the block commits it."""
    engine = ENGINES[address.engine](address)
    try:
        engine.connect(writing=writing)
        yield engine
    except Exception as error:
        if not isinstance(error, (*engine.errors, OSError, UnicodeError)):
            raise
        raise DataError(describe_failure(address, error, "written to" if writing else "read")) from None
    finally:
        if engine.connection is not None:
            with suppress(*engine.errors):  # it may be broken already
                engine.connection.close()
