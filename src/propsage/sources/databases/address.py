"""Database URLs. The password is taken out here, and goes nowhere but to the driver."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from propsage.errors import DataError, nearest

_ENGINES = {"sqlite": "sqlite", "duckdb": "duckdb", "postgresql": "postgresql", "postgres": "postgresql"}
_ENGINES |= {"mysql": "mysql", "mariadb": "mysql"}

# One slash is what is left of a URL that has been through pathlib.
_SCHEME = re.compile(rf"(?:jdbc:)?([a-z][a-z\d]+)(?:\+\w+)?://|({'|'.join(_ENGINES)})(?:\+\w+)?:/", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"(?i)(?<![^?&; ])((?:ssl_?(?:key_)?)?(?:password|passwd|pwd))\s*=([^&]*)")
_LOGIN = re.compile(r"(?s)([^:/]*):(.*)@")  # up to the last @, as a password may hold anything
_SERVER = re.compile(
    r"(?s)(?:(?P<user>[^/]*)@)?(?P<host>\[[^]]*\]|[^:/?]*)(?::(?P<port>\d{1,5}))?(?:/(?P<name>[^?]*))?"
)


@dataclass(frozen=True, kw_only=True)
class Address:
    engine: str
    database: str  # a name on a server, or a file's path
    shown: str  # for messages
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    schemas: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict, repr=False)  # for the driver


def is_url(source: object) -> bool:
    return bool(_SCHEME.match(str(source)))


def redact(text: object) -> str:
    """A URL or a path as it may be shown and saved.

    >>> redact("postgresql://ana:p@ss/word@db.example/shop?sslmode=require")
    'postgresql://ana:***@db.example/shop?sslmode=require'
    """
    shown = _SECRET_OPTION.sub(r"\1=***", str(text))
    login = _LOGIN.match(shown, scheme.end() if (scheme := _SCHEME.match(shown)) else 0)
    return f"{shown[: login.start(2)]}***{shown[login.end(2) :]}" if login else shown


def parse_url(url: str) -> Address:
    """Special characters in the password may be percent-encoded, or left as they are."""
    shown, scheme = redact(url), _SCHEME.match(url)
    name = (scheme[1] or scheme[2]).lower() if scheme else ""
    if scheme is None or name not in _ENGINES:
        raise DataError(f"{name}:// is not a kind of database that can be read. {nearest(name, _ENGINES)}")
    secrets = {found[1].lower(): unquote(found[2]) for found in _SECRET_OPTION.finditer(url)}
    rest = _SECRET_OPTION.sub("", url[scheme.end() :])
    password = next((secrets.pop(word) for word in ("password", "passwd", "pwd") if word in secrets), None)
    is_file = _ENGINES[name] in ("sqlite", "duckdb")
    if not is_file and (login := _LOGIN.match(rest)):
        password, rest = unquote(login[2]), f"{login[1]}@{rest[login.end() :]}"
    where, _, query = rest.partition("?")
    options = dict(parse_qsl(query))
    schemas, tables = (
        tuple(part for word in words for part in options.pop(word, "").split(",") if part)
        for words in (("schema", "schemas"), ("table", "tables"))
    )
    if is_file:
        if options:
            raise DataError(f"{shown} has the option {min(options)!r}. {nearest(min(options), ['schema', 'tables'])}")
        path = unquote(where.removeprefix("/"))  # three slashes for a relative path, and four for an absolute one
        return Address(engine=_ENGINES[name], database=path, shown=path, schemas=schemas, tables=tables)
    if not (server := _SERVER.fullmatch(where)):
        raise DataError(f"The {name} URL is malformed. It should look like {name}://user:password@host:port/database.")
    return Address(
        engine=_ENGINES[name],
        database=unquote(server["name"] or ""),
        shown=shown.partition("?")[0],
        host=unquote(server["host"].strip("[]")) or None,
        port=int(server["port"]) if server["port"] else None,
        user=unquote(server["user"] or "") or None,
        password=password,
        schemas=schemas,
        tables=tables,
        options=options | secrets,
    )
