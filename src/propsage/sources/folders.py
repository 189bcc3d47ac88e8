"""Which of a folder's files are tables, which are the parts of one, and which are passed over."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from propsage.errors import DataError
from propsage.sources.entries import Entry, LocalEntry, ZipEntry
from propsage.sources.lakehouse import table_format

# What programs leave beside data. It holds no rows, so it is the one thing that is passed over with no note.
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|metadata|common_metadata|spark_metadata|committed_.*|started_.*)|\..*\.crc|.*_\$folder\$"
    r"|\.DS_Store|__MACOSX|\._.*|\.git(ignore|keep|attributes)?|\..*\.propsage-lock"
)
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|changelog|notice|makefile)(\..*)?|thumbs\.db|(datapackage|.*metadata|schema|report)\.json"
    r"|.*(-wal|-shm|-journal)|.*\.(md|rst|html?|pdf|docx?|pptx?|png|jpe?g|gif|svg|dot|ya?ml|toml|ini|cfg|py|ipynb|r|sh"
    r"|sql|pl|log|bak|tmp|crc|wal|lock|safetensors|npy|metadata)|[^.]*manifest|.*-manifest\.csv",
    re.IGNORECASE,
)
_EXTENSIONS = r"(?:\.[a-z][a-z\d]*)*"
# Names that only a program would give. What comes before them, if anything, names the table.
_MACHINE_NAMES = (
    r"^part[-_.]\d.*",  # Spark, Databricks, Dask and Arrow
    r"^(?:run-.*-)?part-(?:block-\d+-)?[mr]-\d{5}.*",  # Hadoop and Glue
    r"^\d{8}_\d{6}_\d{5}_.*",  # Athena and Trino
    r"^0\d{5}_\d+(?:_copy_\d+)?",  # Hive
    r"^(?:[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}).*",  # a UUID, as Arrow, DuckDB and Ray use
    r"\d{4}_part_\d\d+",  # Redshift
    r"\d{5}-of-\d{5}",  # Beam
    r"(?<!\d)000\d{9}",  # BigQuery
    r"_0_\d+_\d+",  # Snowflake
)
_MACHINE_PART = re.compile(rf"(.*?)[-_.]?(?:{'|'.join(_MACHINE_NAMES)}){_EXTENSIONS}", re.IGNORECASE)
# Names that people give too, so they are parts only in a folder that holds nothing else.
_NUMBERED_PART = re.compile(r"(?:(?:part|chunk|data)[-_.]?\d|\d[-\d_]*(?:\.|$)|[0-9a-f-]{32}).*", re.IGNORECASE)
_PARTITION = re.compile(r"([^=]+)=(.*)")
_BARE_PARTITION = re.compile(r"\d[-\d_]*")  # such as 2024/01/31, which adds no column
_TRANSACTION = re.compile(r"-tid-(\d+)-")


@dataclass(frozen=True)
class Part:
    file: Entry
    partition: dict[str, str | None]  # the columns that a path such as country=FR/part-0.parquet stands for
    prefix: str | None  # the table's name in the file's, "" for none, or None if the file is not named as a part


@dataclass
class Contents:
    """Everything in a folder but its bookkeeping, each in exactly one place."""

    parts: dict[str, list[Part]] = field(default_factory=dict)  # by prefix
    files: list[Entry] = field(default_factory=list)  # which may be tables of their own
    folders: list[Entry] = field(default_factory=list)  # likewise
    passed_over: list[Entry] = field(default_factory=list)


def is_visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__", "_temporary")) and not _BOOKKEEPING.fullmatch(name)


def may_be_table(name: str) -> bool:
    return is_visible(name) and not _NOT_DATA.fullmatch(name)


def partition_of(folder: Entry) -> dict[str, str | None]:
    """The column and value that a folder's name gives, if any."""
    if not (pair := _PARTITION.fullmatch(folder.name)):
        return {}
    return {unquote(pair[1]): None if pair[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(pair[2])}


def list_folder(folder: Entry, partition: dict[str, str | None]) -> Contents:
    """Sort out a folder. `partition` is what its own path stands for, if it lies within a table."""
    contents = Contents()
    stale = _uncommitted(folder)
    candidates = sorted(_candidates(folder, partition, contents), key=_natural_order)
    # Among parts, a leading underscore marks a file that holds no rows.
    unmarked = [part for part in candidates if not part.file.name.startswith("_")]
    is_one_table = bool(unmarked) and all(_may_be_part(part, folder) for part in unmarked)
    for part in candidates:
        if part.file.name in stale or (is_one_table and part.file.name.startswith("_")):
            contents.passed_over.append(part.file)
        elif is_one_table:
            contents.parts.setdefault("", []).append(replace(part, prefix=""))
        elif part.prefix is not None:
            contents.parts.setdefault(part.prefix, []).append(part)
        else:
            contents.files.append(part.file)
    _keep_streamed(folder, contents)
    return contents


def _may_be_part(part: Part, folder: Entry) -> bool:
    """Whether a file is a part of the folder's own table, provided that all the others may be too."""
    name = part.file.name
    if part.partition or part.prefix == "" or folder.name.lower().endswith(".parquet"):
        return True
    if re.fullmatch(rf"{re.escape(folder.name)}[-_.]?\d.*\.parquet", name, re.IGNORECASE):
        return True
    # At the top of a zip file, a file that is merely numbered is a table of its own.
    return bool(_NUMBERED_PART.fullmatch(name)) and not (isinstance(folder, ZipEntry) and not folder.member)


def _candidates(folder: Entry, partition: dict[str, str | None], contents: Contents) -> Iterator[Part]:
    """The files in a folder and its partitions that may hold rows. All else is added to `contents`."""
    for entry in folder.children:
        if _BOOKKEEPING.fullmatch(entry.name):
            continue
        if entry.is_folder and _is_partition(entry) and entry.children:
            inner = list_folder(entry, partition | partition_of(entry))
            if inner.parts or partition or partition_of(entry):
                yield from (part for parts in inner.parts.values() for part in parts)
                contents.passed_over += [*inner.files, *inner.folders, *inner.passed_over]
            else:
                contents.folders.append(entry)
        elif entry.is_folder:
            (contents.folders if is_visible(entry.name) else contents.passed_over).append(entry)
        elif may_be_table(entry.name) and not _is_device(entry):
            named = _MACHINE_PART.fullmatch(entry.name)
            yield Part(entry, partition, named[1] if named else None)
        else:
            contents.passed_over.append(entry)


def _is_partition(folder: Entry) -> bool:
    named = _PARTITION.fullmatch(folder.name) or _BARE_PARTITION.fullmatch(folder.name)
    return bool(named) and not folder.name.startswith(".") and table_format(folder) is None


def _is_device(file: Entry) -> bool:
    """A pipe or socket that lies in a folder, which reading would wait on for ever. A broken link is an error later."""
    return isinstance(file, LocalEntry) and file.path.exists() and not file.path.is_file()


def _natural_order(part: Part) -> list[tuple[int, str]]:
    """An order in which part 2 comes before part 10."""
    return [(len(piece) if piece.isdigit() else 0, piece) for piece in re.split(r"(\d+)", str(part.file))]


def _uncommitted(folder: Entry) -> set[str]:
    """The files that Databricks has replaced or never finished, which stay in a folder until it is vacuumed."""
    names = {entry.name for entry in folder.children}
    unfinished = {name.removeprefix("_started_") for name in names if name.startswith("_started_")}
    unfinished -= {name.removeprefix("_committed_") for name in names}
    stale: set[str] = set()
    for entry in folder.children:
        if re.fullmatch(r"_committed_\d+", entry.name):
            stale.update(*(record.get("removed", ()) for record in _log_records(entry)))
        elif (transaction := _TRANSACTION.search(entry.name)) and transaction[1] in unfinished:
            stale.add(entry.name)
    return stale


def _keep_streamed(folder: Entry, contents: Contents) -> None:
    """Spark's streams list the parts that they have committed. Any other is from a failed try, and repeats rows."""
    log = folder.child("_spark_metadata")
    if log is None or not log.is_folder:
        return
    batches = (batch for batch in log.children if re.fullmatch(r"\d+(\.compact)?", batch.name))
    committed = {str(record.get("path")).rpartition("/")[2] for batch in batches for record in _log_records(batch)}
    for parts in contents.parts.values():
        contents.passed_over += [part.file for part in parts if part.file.name not in committed]
        parts[:] = [part for part in parts if part.file.name in committed]


def _log_records(log: Entry) -> list[dict]:
    try:
        return [json.loads(line) for line in log.read().splitlines() if line.startswith(b"{")]
    except ValueError:
        raise DataError(f"{log} is damaged, so the folder's current files cannot be told. Export it again.") from None
