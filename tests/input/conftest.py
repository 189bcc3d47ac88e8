"""Real data, and real database servers on loopback."""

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
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "s3cr@t/p:ss#w?rd"
_numbers = count()


@pytest.fixture(scope="session")
def published() -> Path:
    if not (folder := os.environ.get("PROPSAGE_DATA")):
        pytest.skip("set PROPSAGE_DATA to the folder of published data sets")
    return Path(folder)


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@dataclass(frozen=True)
class Database:
    """An empty database. Scripts quote names with double quotes on every engine."""

    engine: str
    url: str
    run: Callable[[str], None]
    password: str = PASSWORD


def _program(name, package):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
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
def new_postgresql(free_port):
    psycopg, initdb, port = pytest.importorskip("psycopg"), _program("initdb", "postgresql"), free_port()

    def connect(name="postgres"):
        return psycopg.connect(host="127.0.0.1", port=port, user="ana", password=PASSWORD, dbname=name, autocommit=True)

    def run(script, name="postgres"):
        with connect(name) as connection:
            connection.execute(script)

    def create():
        run(f"CREATE DATABASE {(name := f'shop{next(_numbers)}')}")
        return Database(
            "postgresql", f"postgresql://ana:{PASSWORD}@127.0.0.1:{port}/{name}", lambda sql: run(sql, name)
        )

    with _home("postgres") as (folder, how):
        (folder / "secret").write_text(PASSWORD)
        options = ["--username=ana", "--pwfile=secret", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run([initdb, "--no-sync", *options, "data"], check=True, **how)
        command = [
            Path(initdb).resolve().with_name("postgres"),
            "-D",
            "data",
            "-F",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
        ]
        with _serving(command, how, connect, psycopg.OperationalError, signal.SIGQUIT):
            yield create


@pytest.fixture(scope="session")
def new_mariadb(free_port):
    pymysql, mariadbd, port = pytest.importorskip("pymysql"), _program("mariadbd", "mariadb-server"), free_port()

    def connect(name=None):
        many = pymysql.constants.CLIENT.MULTI_STATEMENTS
        login = {"host": "127.0.0.1", "port": port, "user": "ana", "password": PASSWORD}
        return pymysql.connect(
            **login, database=name, autocommit=True, client_flag=many, sql_mode="ANSI_QUOTES,NO_BACKSLASH_ESCAPES"
        )

    def run(script, name=None):
        with connect(name) as connection, connection.cursor() as cursor:
            cursor.execute(script)

    def create():
        run(f"CREATE DATABASE {(name := f'shop{next(_numbers)}')} CHARACTER SET utf8mb4")
        return Database("mariadb", f"mysql://ana:{PASSWORD}@127.0.0.1:{port}/{name}", lambda sql: run(sql, name))

    with _home("mysql") as (folder, how):
        common = [
            "--no-defaults",
            f"--datadir={folder}/data",
            "--innodb-log-file-size=8M",
            "--innodb-flush-method=nosync",
        ]
        subprocess.run([_program("mariadb-install-db", "mariadb-server"), *common, "--skip-test-db"], check=True, **how)
        (folder / "start.sql").write_text(f"GRANT ALL ON *.* TO ana@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
        command = [mariadbd, *common, "--bind-address=127.0.0.1", f"--port={port}", "--skip-name-resolve"]
        command += [f"--socket={folder}/socket", f"--init-file={folder}/start.sql"]
        with _serving(command, how, connect, pymysql.OperationalError, signal.SIGKILL):
            yield create


def _in_a_file(engine, path):
    def run(script):
        if engine == "sqlite":
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(script)
        else:
            with pytest.importorskip("duckdb").connect(path) as connection:
                connection.execute(script)

    return Database(engine, f"{engine}:///{path}", run)


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "mariadb"])
def database(request, tmp_path):
    if request.param in ("sqlite", "duckdb"):
        return _in_a_file(request.param, tmp_path / "shop.db")
    return request.getfixturevalue(f"new_{request.param}")()


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    return request.getfixturevalue(f"new_{request.param}")()
