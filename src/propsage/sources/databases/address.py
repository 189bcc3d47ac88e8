"""Database URLs. The password is taken out here, and goes nowhere but to the driver."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from propsage.errors import DataError, SettingError, nearest
from propsage.sources.databases.table_lists import StandIn, parse_table_list

_ENGINES = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
FILE_ENGINES = ("sqlite", "duckdb")

# One slash is what is left of a URL that has been through pathlib, and on Windows it is a backslash.
_SCHEME = re.compile(rf"(?i)(?:jdbc:)?(?:([a-z][a-z\d]+)(?:\+\w+)?://|({'|'.join(_ENGINES)})(?:\+\w+)?:[/\\])")
_VALUE = r"(?:(?!&[\w.-]+=).)*+"  # an option's value runs up to the next option, so a password may hold &
_SECRET_OPTION = re.compile(
    rf"(?is)(?<![^?&; ])([\w-]*(?:password|passwd|pwd|secret|token|signature|(?:client|server|access)_key))\s*={_VALUE}"
)
_USER_AND_PASSWORD = re.compile(r"(?s)(?P<user>[^:/]*)(?::(?P<password>.*))?")
_HOST = re.compile(r"(\[[^]@]*\]|[^:/?@,]*)(?::(\d{0,5}))?")
# In any other option, an @ is taken for the end of a password.
_MAY_HOLD_AT = (
    r"(?i:user|\w*password|passwd|pwd|dbname|host|options|\w*_name|passfile|ssl\w+|unix_socket|tables?|schemas?)"
)
_OPTION = rf"(?:{_MAY_HOLD_AT}={_VALUE}|[\w.-]+=[^&@]*+)"
_AFTER_LOGIN = re.compile(
    rf"(?s)(?P<hosts>{_HOST.pattern}(?:,{_HOST.pattern})*)(?:/(?P<database>[^?@]*))?"
    rf"(?:\?(?P<query>(?:{_OPTION}(?:&|\Z))*+))?"
)


@dataclass(frozen=True, kw_only=True)
class Address:
    """Where a database is, and which part of it is meant."""

    engine: str
    database: str  # a name on a server, or a file's path
    shown: str  # for messages
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    schemas: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    stand_ins: dict[str, StandIn] = field(default_factory=dict)  # for some of those tables
    options: dict[str, str] = field(default_factory=dict, repr=False)  # for the driver, in place of the fields above


def is_url(source: object) -> bool:
    return bool(_SCHEME.match(str(source)))


def _split_login(rest: str) -> tuple[re.Match[str] | None, str]:
    """Part what follows a URL's scheme into the login, if there is one, and the remainder.

    A password may hold anything, and an option may hold an @. So the login is the shortest that leaves a well-formed
    remainder, or if none does, the longest.
    """
    if _AFTER_LOGIN.fullmatch(rest):
        return None, rest
    login, remainder = None, rest
    for at_sign in re.finditer("@", rest):
        if candidate := _USER_AND_PASSWORD.fullmatch(rest, 0, at_sign.start()):
            login, remainder = candidate, rest[at_sign.end() :]
            if _AFTER_LOGIN.fullmatch(remainder):
                break
    return login, remainder


def redact(text: object) -> str:
    """A URL or a path as it may be shown and saved.

    >>> redact("postgresql://ana:p@ss/word@db.example/shop?sslmode=require")
    'postgresql://ana:***@db.example/shop?sslmode=require'
    """
    whole = str(text)
    scheme = match[0] if (match := _SCHEME.match(whole)) else ""
    login, remainder = _split_login(whole.removeprefix(scheme))
    is_drive = not scheme and re.match(r"[A-Za-z]:[/\\]", whole)
    if login is None or login["password"] is None or is_drive:
        return _SECRET_OPTION.sub(r"\1=***", whole)
    return _SECRET_OPTION.sub(r"\1=***", f"{scheme}{login['user']}:***@{remainder}")


def local_path(path: str | os.PathLike[str], purpose: str) -> Path:
    """The path that a user gave for `purpose`, with ~ expanded.

    A URL is refused here, before its password can reach a message or become part of a folder's name.
    """
    if is_url(path) or redact(path) != str(path):
        raise SettingError(f"{purpose} needs a path on this machine, and {redact(path)} is a URL.")
    return Path(path).expanduser()


def _parse_options(query: str) -> dict[str, str]:
    """As libpq reads them: a + is itself, and not a space."""
    return {name: unquote(value.removesuffix("&")) for name, value in re.findall(rf"(?s)([\w.-]+)=({_VALUE})", query)}


def _pop_schemas(options: dict[str, str]) -> tuple[str, ...]:
    listed = f"{options.pop('schema', '')},{options.pop('schemas', '')}"
    return tuple(name for name in listed.split(",") if name)


def _pop_tables(options: dict[str, str]) -> tuple[tuple[str, ...], dict[str, StandIn]]:
    listed = [entry for option in ("table", "tables") for entry in parse_table_list(options.pop(option, ""))]
    return tuple(name for name, _ in listed), {name: stand_in for name, stand_in in listed if stand_in}


def _file_address(engine: str, rest: str) -> Address:
    location, _, query = rest.partition("?")
    path = unquote(location.removeprefix("/"))  # three slashes for a relative path, and four for an absolute one
    options = _parse_options(query)
    schemas = _pop_schemas(options)
    tables, stand_ins = _pop_tables(options)
    shown = redact(path)
    for option in options:
        raise DataError(f"{shown} has the option {option!r}. {nearest(option, ['schema', 'tables'])}")
    return Address(engine=engine, database=path, shown=shown, schemas=schemas, tables=tables, stand_ins=stand_ins)


def _server_address(engine: str, scheme: str, rest: str) -> Address:
    login, remainder = _split_login(rest)
    server = _AFTER_LOGIN.fullmatch(remainder)
    if server is None:
        raise DataError(
            f"The {engine} URL is malformed. It should look like {engine}://user:password@host:port/database."
        )
    options = _parse_options(server["query"] or "")
    user = unquote(login["user"]) if login else ""
    password = unquote(login["password"] or "") if login else ""
    for option in [name for name in options if name.lower() in ("password", "passwd", "pwd")]:
        password = options.pop(option)
    places = [_HOST.findall(place)[0] for place in server["hosts"].split(",")]
    hosts = [unquote(host.strip("[]")) for host, _ in places]
    ports = [port for _, port in places]
    if len(places) > 1:
        options = {"host": ",".join(hosts), "port": ",".join(ports)} | options
    tables, stand_ins = _pop_tables(options)
    return Address(
        engine=engine,
        database=unquote(server["database"] or ""),
        shown=redact(scheme + rest).partition("?")[0],
        host=hosts[0] or None,
        port=int(ports[0]) if ports[0] else None,
        user=options.pop("user", user) or None,
        password=password or None,
        schemas=_pop_schemas(options),
        tables=tables,
        stand_ins=stand_ins,
        options=options,
    )


def parse_url(url: str) -> Address:
    """Special characters in the password may be percent-encoded, or left as they are."""
    scheme = _SCHEME.match(url)
    name = (scheme[1] or scheme[2]).lower() if scheme else ""
    if scheme is None or name not in _ENGINES:
        raise DataError(f"{name}:// is not a kind of database that can be read. {nearest(name, _ENGINES)}")
    rest = url[scheme.end() :]
    if name in FILE_ENGINES:
        return _file_address(name, rest)
    return _server_address(_ENGINES[name], scheme[0], rest)
