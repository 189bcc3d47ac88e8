"""Which of a folder's files are tables, and which are the parts of one."""

import re
from pathlib import Path
from urllib.parse import unquote

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|changelog|notice|makefile)(\..*)?|thumbs\.db|(datapackage|.*metadata|schema|report)\.json"
    r"|.*(-wal|-shm|-journal)|.*\.(md|rst|html?|pdf|docx?|pptx?|png|jpe?g|gif|svg|dot|ya?ml|toml|ini|cfg|py|ipynb|r|sh"
    r"|sql|pl|log|bak|tmp|crc|wal|lock|safetensors|npy)",
    re.IGNORECASE,
)
# As Spark, Dask, Arrow, DuckDB and Hive name them.
_PART = re.compile(r"(?:(?:part|chunk|data)[-_.]?\d|\d[-\d_]*(?:\.|$)|[0-9a-f-]{32}).*", re.IGNORECASE)
_PARTITION = re.compile(r"([^=]+)=(.*)")


def is_visible(name: str) -> bool:
    return not name.startswith((".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "__"))


def may_be_table(name: str) -> bool:
    return is_visible(name) and not _NOT_DATA.fullmatch(name)


def _numbered(path: Path) -> list[tuple[int, str]]:
    """An order in which part 2 comes before part 10."""
    return [(len(piece) if piece.isdigit() else 0, piece) for piece in re.split(r"(\d+)", str(path))]


def parts(folder: Path) -> list[Path]:
    """The files of a folder that is one table, or nothing if it is not."""
    found: list[Path] = []
    own = re.compile(rf"{re.escape(folder.resolve().name)}[-_.]?\d.*\.parquet", re.IGNORECASE)
    whole = folder.suffix.lower() == ".parquet" or _PARTITION.fullmatch(folder.name)
    for entry in folder.iterdir():
        if entry.is_dir() and is_visible(entry.name):
            if not _PARTITION.fullmatch(entry.name) or entry.is_symlink():
                return []
            found += parts(entry)
        elif may_be_table(entry.name):
            if not (whole or _PART.fullmatch(entry.name) or own.fullmatch(entry.name)):
                return []
            found.append(entry)
    return sorted(found, key=_numbered)


def partition_values(part: Path, folder: Path) -> dict[str, str | None]:
    """The columns that a path such as country=FR/part-0.parquet stands for."""
    pairs = (_PARTITION.fullmatch(name) for name in part.relative_to(folder).parts[:-1])
    return {pair[1]: None if pair[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(pair[2]) for pair in pairs if pair}
