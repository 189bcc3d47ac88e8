"""Files and folders behind one interface, whether they are on disk, in an object store or in a zip file."""

import os
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.fs

from propsage.errors import DataError
from propsage.sources.databases import redact
from propsage.sources.packing import read_member

_OBJECT_URL = re.compile(r"(s3[an]?|gc?s|abfss?):/", re.IGNORECASE)  # pathlib leaves only one of the two slashes
_MAX_ZIP_DEPTH = 64
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN|PASSWORD).*")


class Entry(ABC):
    """A file or a folder. As a string, it is what messages call it."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def is_folder(self) -> bool: ...

    @property
    @abstractmethod
    def children(self) -> Sequence["Entry"]: ...

    @abstractmethod
    def read(self) -> bytes: ...

    @property
    def parent(self) -> "Entry | None":
        """The folder that holds it, where that can be looked at."""
        return None

    def child(self, name: str) -> "Entry | None":
        return next((entry for entry in self.children if entry.name == name), None)


@dataclass(frozen=True)
class LocalEntry(Entry):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.resolve().name if self.path.name in ("", "..") else self.path.name

    @cached_property
    def is_folder(self) -> bool:
        return self.path.is_dir()

    @cached_property
    def children(self) -> list["LocalEntry"]:
        """None for a link to a folder above it, whose files are read where they lie."""
        above = (folder.resolve() for folder in self.path.absolute().parents)
        if self.path.is_symlink() and self.path.resolve() in above:
            return []
        return [LocalEntry(path) for path in sorted(self.path.iterdir())]

    def read(self) -> bytes:
        return self.path.read_bytes()

    @property
    def parent(self) -> "LocalEntry | None":
        path = self.path.resolve()
        return None if path == path.parent else LocalEntry(path.parent)


@dataclass(frozen=True)
class ObjectEntry(Entry):
    filesystem: pyarrow.fs.FileSystem
    url: str
    path: str  # as the filesystem names it
    has_children: bool

    def __str__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_folder(self) -> bool:
        return self.has_children

    @cached_property
    def children(self) -> list["ObjectEntry"]:
        listing = self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path))
        return [
            ObjectEntry(self.filesystem, f"{self.url}/{info.base_name}", info.path, has_children=not info.is_file)
            for info in sorted(listing, key=lambda info: info.path)
        ]

    def read(self) -> bytes:
        with self.filesystem.open_input_file(self.path) as file:
            return bytes(file.read())

    @property
    def parent(self) -> "ObjectEntry | None":
        path = self.path.rpartition("/")[0]
        return ObjectEntry(self.filesystem, self.url.rpartition("/")[0], path, has_children=True) if path else None


@dataclass(frozen=True, eq=False)
class ZipEntry(Entry):
    archive: zipfile.ZipFile
    place: str  # the zip file
    member: str  # its path within, or "" for the zip file itself
    contents: dict[str, "ZipEntry"] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.place}, {self.member}" if self.member else self.place

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or Path(self.place).stem

    @property
    def is_folder(self) -> bool:
        return bool(self.contents)

    @property
    def children(self) -> list["ZipEntry"]:
        return list(self.contents.values())

    def read(self) -> bytes:
        return read_member(self.archive, self.member, self.place)


def zip_folder(archive: zipfile.ZipFile, place: str) -> ZipEntry:
    top = ZipEntry(archive, place, "")
    for member in sorted(info.filename for info in archive.infolist() if not info.is_dir()):
        path = PurePosixPath(member)
        if len(path.parts) > _MAX_ZIP_DEPTH:
            raise DataError(f"{place} has folders more than {_MAX_ZIP_DEPTH} deep. Unpack it first.")
        folder = top
        for above in reversed(path.parents[:-1]):
            folder = folder.contents.setdefault(above.name, ZipEntry(archive, place, str(above)))
        folder.contents[path.name] = ZipEntry(archive, place, member)
    return top


def local_entry(path: Path) -> LocalEntry:
    if not path.exists():
        beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        close = get_close_matches(path.name, beside, n=1)
        raise DataError(
            f"There is no file or folder {redact(path)}." + (f" Did you mean {close[0]!r}?" if close else "")
        )
    return LocalEntry(path)


def is_object_url(source: object) -> bool:
    return bool(_OBJECT_URL.match(str(source)))


def object_entry(url: str) -> ObjectEntry:
    """The object or prefix at a URL of S3, Google Cloud Storage or Azure. Credentials come from the environment."""
    scheme, _, path = url.partition(":")
    scheme = scheme.lower()
    path = path.strip("/")
    if "?" in path or re.match(r"[^/]*:", path):
        raise DataError(
            f"A {scheme}:// URL names only a bucket and a path. Give credentials, the endpoint and the region in the "
            "environment, such as in AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
        )
    bucket, slash, key = path.partition("/")
    if not bucket:
        raise DataError(f"The URL {url} names no bucket. It should look like {scheme}://bucket/folder.")
    try:
        filesystem, top = _filesystem(scheme, bucket)
        info = filesystem.get_file_info(top + slash + key)
    except pa.ArrowException as error:
        raise DataError(f"{url} cannot be read: {without_secrets(error)}.") from None
    if info.type == pyarrow.fs.FileType.NotFound:
        raise DataError(f"There is no object or folder {url}.")
    return ObjectEntry(filesystem, f"{scheme}://{path}", info.path, has_children=not info.is_file)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _filesystem(scheme: str, bucket: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """A bucket's filesystem, and the bucket's path in it."""
    if scheme.startswith("s3") and (endpoint := s3_endpoint()):
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region=region), bucket
    filesystem, path = pyarrow.fs.FileSystem.from_uri(f"{'s3' if scheme.startswith('s3') else scheme}://{bucket}")
    return filesystem, path


def without_secrets(error: object) -> str:
    """The first line of an error, in which a server may have echoed the credentials that it was sent."""
    text = str(error)
    for name, value in os.environ.items():
        if value and _SECRET_VARIABLE.fullmatch(name):
            text = text.replace(value, "***")
    return text.strip().partition("\n")[0][:300].rstrip(".")
