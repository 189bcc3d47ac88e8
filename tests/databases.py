"""Fixtures for real database servers on loopback."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pytest
from postgres import INITDB, PASSWORD, Postgres

_numbers = count()


@dataclass(frozen=True)
class Database:
    """An empty database. Scripts quote names with double quotes on every engine."""

    engine: str
    url: str
    connect: Callable[[], Any]  # gives the driver's own connection, which commits each statement
    password: str = PASSWORD

    def run(self, script):
        with closing(self.connect()) as connection:
            if self.engine == "sqlite":
                connection.executescript(script)
                return
            cursor = connection.cursor()
            cursor.execute(script)
            while self.engine == "mariadb" and cursor.nextset():
                pass

    def rows(self, query):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(query)
            return list(cursor.fetchall())

    def add_user(self, *grants):
        """The URL for a new user of a server, who has each grant, such as SELECT ON sales."""
        name = f"user{next(_numbers)}"
        user, secret = (name, "PASSWORD") if self.engine == "postgresql" else (f"{name}@'127.0.0.1'", "IDENTIFIED BY")
        self.run(f"CREATE USER {user} {secret} '{PASSWORD}'")
        for grant in grants:
            self.run(f"GRANT {grant} TO {user}")
        return self.url.replace("ana:", f"{name}:")


def _program(name, package):
    folders = [os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"install {package} to test against it")


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@contextmanager
def _home(account):
    """A folder for a server, and the account to run it as: neither server runs as root."""
    user = account if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        yield Path(folder), {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextmanager
def _serving(command, how, connect, refusal, stop):
    with subprocess.Popen(command, **how) as server:
        try:
            for _ in range(600):
                try:
                    connect().close()
                    break
                except refusal:
                    assert server.poll() is None, f"{command[0]} did not start"
                    time.sleep(0.1)
            yield
        finally:
            server.send_signal(stop)


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if INITDB is None:
        pytest.skip("install postgresql to test against it")
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def new_postgresql(postgres):
    def create():
        name = postgres.create_database()
        return Database("postgresql", postgres.url(name), partial(postgres.connect, name))

    return create


@contextmanager
def _mariadb(port, certificates=None):
    """A server, as a function that makes a database on it. With a folder of `certificates`, it offers TLS."""
    pymysql = pytest.importorskip("pymysql")
    mariadbd = _program("mariadbd", "mariadb-server")

    def connect(name=None):
        many = pymysql.constants.CLIENT.MULTI_STATEMENTS
        login = {"host": "127.0.0.1", "port": port, "user": "ana", "password": PASSWORD, "ssl_disabled": True}
        return pymysql.connect(
            **login, database=name, autocommit=True, client_flag=many, sql_mode="ANSI_QUOTES,NO_BACKSLASH_ESCAPES"
        )

    def create():
        name = f"shop{next(_numbers)}"
        with connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return Database("mariadb", f"mysql://ana:{PASSWORD}@127.0.0.1:{port}/{name}", partial(connect, name))

    with _home("mysql") as (folder, how):
        common = [
            "--no-defaults",
            f"--datadir={folder}/data",
            "--innodb-log-file-size=8M",
            "--innodb-flush-method=nosync",
        ]
        subprocess.run([_program("mariadb-install-db", "mariadb-server"), *common, "--skip-test-db"], check=True, **how)
        grant = f"GRANT ALL ON *.* TO ana@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        (folder / "start.sql").write_text(grant)
        command = [mariadbd, *common, "--bind-address=127.0.0.1", f"--port={port}", "--skip-name-resolve"]
        command += [f"--socket={folder}/socket", f"--init-file={folder}/start.sql"]
        if certificates:
            files = {"ca": "authority.pem", "cert": "server.pem", "key": "server.key"}
            command += [f"--ssl-{option}={certificates / name}" for option, name in files.items()]
        with _serving(command, how, connect, pymysql.OperationalError, signal.SIGKILL):
            yield create


@pytest.fixture(scope="session")
def new_mariadb(free_port):
    with _mariadb(free_port()) as create:
        yield create


def _certify(folder, name, *, address=None):
    """Make NAME.pem and NAME.key: for an address, signed by authority.pem, or else for an authority."""
    command = [_program("openssl", "openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if address:
        command += ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", f"subjectAltName={address}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / f"{name}.key").chmod(0o644)  # the server runs as another user


@pytest.fixture(scope="module")
def mariadb_with_tls(free_port):
    """A database, the folder of its certificates, and a function that certifies the server for another address."""
    with _home("mysql") as (folder, _):
        _certify(folder, "authority")
        _certify(folder, "stranger")
        _certify(folder, "client", address="DNS:client.invalid")
        _certify(folder, "server", address="IP:127.0.0.1")
        with _mariadb(free_port(), folder) as create:
            database = create()

            def certify_server(address):
                _certify(folder, "server", address=address)
                database.run("FLUSH SSL")

            yield database, folder, certify_server


def _in_a_file(engine, path):
    def connect():
        if engine == "duckdb":
            return pytest.importorskip("duckdb").connect(path)
        connection = sqlite3.connect(path, isolation_level=None)
        connection.execute("PRAGMA journal_mode = WAL")
        return connection

    return Database(engine, f"{engine}:///{path}", connect)


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mariadb"])
def database(request, tmp_path):
    if request.param in ("sqlite", "duckdb"):
        return _in_a_file(request.param, tmp_path / "shop.db")
    return request.getfixturevalue(f"new_{request.param}")()


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    return request.getfixturevalue(f"new_{request.param}")()
