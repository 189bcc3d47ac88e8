"""Adding rows to a file or a table that may have some already, one writer at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl
from filelock import FileLock

from propsage.arrays import spool
from propsage.errors import Note, SettingError, argument
from propsage.sources.databases.address import FILE_ENGINES
from propsage.sources.databases.catalog import reflect
from propsage.sources.databases.connections import connected
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Relation
from propsage.sources.databases.selects import Select
from propsage.sources.fingerprints import Fingerprinted, FingerprintedFrame
from propsage.sources.marks import SCORED_AT
from propsage.sources.outputs.files import FileOutput
from propsage.sources.outputs.tables import KeyOrigin, TableOutput, find_table
from propsage.tables import match_name, match_names
from propsage.values.text import spelling


class Naming(NamedTuple):
    """How the rows of an output are told apart."""

    columns: Sequence[str]
    origins: Mapping[str, KeyOrigin]
    lacks: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]  # the second frame's keys that the first is without


class Appender(Protocol):
    """An output that no other appending process can write to for now."""

    def keys(self, columns: Sequence[str], among: pl.Series | None = None) -> Fingerprinted:
        """Those columns of its rows. It may leave out any whose value in the column `among` is not one of these."""

    def add(self, frames: Iterable[pl.DataFrame], naming: Naming) -> int:
        """Add all of the rows, or none. Returns how many there were."""


@contextmanager
def appending(output: FileOutput | TableOutput, notes: list[Note]) -> Iterator[Appender]:
    """Wait for any other process that is appending to the output. A lock goes with its process, however that ends."""
    if isinstance(output, FileOutput):
        with _locked(output.path):
            yield _FileAppender(output, notes)
    elif output.address.engine in FILE_ENGINES:
        with _locked(Path(output.address.database).expanduser()):
            yield _TableAppender(output, None, notes)
    else:
        with connected(output.address, writing=True) as engine:
            engine.lock_name(f"propsage {output.address.tables[0].casefold()}")
            yield _TableAppender(output, engine, notes)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.propsage-lock"))
    try:
        lock.acquire()
    except OSError as error:
        raise SettingError(f"{lock.lock_file} cannot be written: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _key_columns(wanted: Sequence[str], present: Sequence[str], place: object) -> list[str]:
    """The output's own names for the columns that name its rows."""
    matched = match_names([*wanted, "prediction"], present)
    for column in (*wanted, "prediction"):
        if column not in matched:
            raise SettingError(
                f"{place} has no column {column!r}, so it does not hold this model's scores. "
                f"With {argument('append', True)}, name a new output or one that an earlier run wrote."
            )
    return [matched[column] for column in wanted]


def _no_keys(columns: Sequence[str]) -> FingerprintedFrame:
    return FingerprintedFrame(pl.DataFrame(schema=dict.fromkeys(columns, pl.String)))


@dataclass(frozen=True, eq=False)
class _FileAppender:
    output: FileOutput
    notes: list[Note]

    def keys(self, columns: Sequence[str], among: pl.Series | None = None) -> Fingerprinted:
        if not (present := self.output.columns()):
            return _no_keys(columns)
        return FingerprintedFrame(self.output.read_back(_key_columns(columns, present, self.output.path)))

    def add(self, frames: Iterable[pl.DataFrame], naming: Naming) -> int:
        pieces = spool.frames(frames)
        self.output.extend(pieces, self.notes)
        return sum(piece.height for piece in pieces)


@dataclass(frozen=True, eq=False)
class _TableAppender:
    """A server's lock belongs to the connection that writes. A file is left closed while rows are scored."""

    output: TableOutput
    engine: Engine | None
    notes: list[Note]

    def keys(self, columns: Sequence[str], among: pl.Series | None = None) -> Fingerprinted:
        if self.engine is None and not Path(self.output.address.database).expanduser().exists():
            return _no_keys(columns)
        with self._connected(writing=False) as engine:
            _, existing = find_table(engine, reflect(engine), mode="append")
            if existing is None:
                return _no_keys(columns)
            select = self._select(engine, existing, columns, among)
            return select if engine is self.engine else FingerprintedFrame(select.read())

    def add(self, frames: Iterable[pl.DataFrame], naming: Naming) -> int:
        """A column's type may change a key, which would then seem to be missing for ever. So keys are read back."""
        pieces = spool.frames(frames)
        written = pl.concat(pieces, rechunk=False)
        with self._connected(writing=True) as engine:
            name, existed = self.output.write_in(engine, pieces, naming.origins, self.notes)
            if existed and written.height:
                select = self._select(engine, reflect(engine)[name], naming.columns, written[SCORED_AT].head(1))
                if len(changed := naming.lacks(select.read(), written.select(naming.columns))):
                    raise SettingError(
                        f"The table {name.table!r} in {engine.address.shown} does not keep the key "
                        f"{', '.join(map(str, changed.row(0)))} as it is, so its row would be scored again by every "
                        f"run. Nothing was added. Change the type of {', '.join(naming.columns)}."
                    )
            engine.execute("COMMIT")
        return written.height

    @contextmanager
    def _connected(self, *, writing: bool) -> Iterator[Engine]:
        if self.engine is not None:
            yield self.engine
            return
        with connected(self.output.address, writing=writing) as engine:
            yield engine

    def _select(self, engine: Engine, table: Relation, columns: Sequence[str], among: pl.Series | None) -> Select:
        place = f"The table {table.name.table!r} in {engine.address.shown}"
        own = _key_columns(columns, list(table.all_columns), place)
        if not set(own) <= set(table.columns):
            raise SettingError(f"{place} cannot be read by this user, who must see which rows it has. Grant SELECT.")
        unordered = Relation(table.name, table.kind, table.on_search_path, table.columns)
        select = Select.of(engine, unordered, table.name.table, dict.fromkeys(own), self.notes)
        if among is None or (column := match_name(among.name, table.columns)) is None:
            return select
        assert among.dtype.is_temporal() or among.dtype.is_integer()  # so no value needs escaping
        listed = ", ".join(f"'{value}'" for value in spelling(among))
        return select.where(f"t.{engine.quote(column)} IN ({listed})")
