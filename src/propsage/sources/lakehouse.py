"""Delta Lake and Iceberg tables. Their folders keep superseded rows, so only their own libraries can read them."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from propsage.errors import DataError, Note
from propsage.extras import load
from propsage.sources.entries import Entry, LocalEntry, ObjectEntry, s3_endpoint, without_secrets

TableFormat = Literal["Delta", "Iceberg", "Hudi"]

_ICEBERG_METADATA = re.compile(r"(?:v(\d+)|(?:(\d+)-)?[-\da-f]{36})(?:\.gz)?\.metadata\.json(?:\.gz)?")
_BATCH_ROWS = 131_072


def table_format(folder: Entry) -> TableFormat | None:
    if folder.child("_delta_log"):
        return "Delta"
    if folder.child(".hoodie"):
        return "Hudi"
    metadata = folder.child("metadata")
    if metadata and metadata.is_folder and any(map(is_iceberg_metadata, metadata.children)):
        return "Iceberg"
    return None


def is_iceberg_metadata(file: Entry) -> bool:
    return bool(_ICEBERG_METADATA.fullmatch(file.name))


def read_lakehouse(
    folder: Entry, notes: list[Note], metadata: Entry | None = None
) -> Iterator[pa.Table | pa.RecordBatch]:
    """A table's current rows in at least one batch, or an Iceberg table's rows as of one of its `metadata` files."""
    kind = table_format(folder)
    if kind == "Hudi":
        raise DataError(f"{folder} is a Hudi table, which cannot be read. Export its current rows as Parquet.")
    if not isinstance(folder, LocalEntry | ObjectEntry):
        raise DataError(f"{folder} is a {kind} table in a zip file. Unpack it first.")
    try:
        reader = _scan_delta(folder) if kind == "Delta" else _scan_iceberg(folder, metadata or _newest(folder, notes))
        yield reader.schema.empty_table()
        yield from reader
    except DataError:
        raise
    except Exception as error:  # neither library has one type for its errors, and Delta's raises bare ones
        raise DataError(f"The {kind} table {folder} cannot be read: {without_secrets(error)}.") from None


def _scan_delta(folder: LocalEntry | ObjectEntry) -> pa.RecordBatchReader:
    deltalake = load("deltalake", "delta", "A Delta table")
    options = {}
    if isinstance(folder, ObjectEntry) and folder.url.startswith("s3") and (endpoint := s3_endpoint()):
        options = {"aws_endpoint_url": endpoint, "allow_http": str(endpoint.startswith("http:")).lower()}
    location = folder.path.resolve().as_uri() if isinstance(folder, LocalEntry) else folder.url
    table = deltalake.DeltaTable(location, storage_options=options)
    # One partition gives the rows in the same order each time.
    session = {"datafusion.execution.target_partitions": "1", "datafusion.execution.batch_size": str(_BATCH_ROWS)}
    return pa.RecordBatchReader.from_stream(table.scan(session_config=session))


def _newest(folder: Entry, notes: list[Note]) -> Entry:
    """An Iceberg table's metadata file with the highest version. Only a catalog could say that another is current."""
    versions: dict[int, list[Entry]] = {}
    for file in next(entry for entry in folder.children if entry.name == "metadata").children:
        if named := _ICEBERG_METADATA.fullmatch(file.name):
            versions.setdefault(int(named[1] or named[2] or -1), []).append(file)
    newest, *rivals = versions[max(versions)]
    if rivals:
        raise DataError(
            f"{newest} and {rivals[0]} may each be the Iceberg table's newest version. "
            "Give the file that its catalog names in place of the folder."
        )
    notes.append(Note("guessed", str(folder), f"the Iceberg table is read as of {newest.name}, its newest version"))
    return newest


def _scan_iceberg(folder: LocalEntry | ObjectEntry, metadata_file: Entry) -> pa.RecordBatchReader:
    """Files are opened through the folder's own filesystem, so a table may be a copy and cannot choose its client."""
    tables = load("pyiceberg.table", "iceberg", "An Iceberg table")
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
    from pyiceberg.serializers import FromInputFile

    is_local = isinstance(folder, LocalEntry)
    filesystem = folder.filesystem if isinstance(folder, ObjectEntry) else pyarrow.fs.LocalFileSystem()
    top = folder.path.resolve().as_posix() if isinstance(folder, LocalEntry) else folder.path
    path = f"{top}/metadata/{metadata_file.name}"
    metadata = FromInputFile.table_metadata(PyArrowFile(path, path, filesystem))
    written_at = metadata.location.rstrip("/") + "/"

    def open_file(location: str) -> Any:
        if location.startswith(written_at):
            return PyArrowFile(location, str(PurePosixPath(top, location.removeprefix(written_at))), filesystem)
        url = urlsplit(location)
        if is_local != (url.scheme in ("", "file")):
            raise DataError(f"The Iceberg table {folder} has a file in other storage, {location}. Read it from there.")
        return PyArrowFile(location, url.netloc + url.path, filesystem)

    files = PyArrowFileIO()
    files.new_input = open_file  # type: ignore[method-assign]
    table = tables.StaticTable((folder.name,), metadata, path, files, NoopCatalog(folder.name))
    return table.scan().to_arrow_batch_reader()
