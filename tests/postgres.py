"""A real PostgreSQL on loopback, which can be killed, frozen and started again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

PASSWORD = "s3cr@t/p:ss#w?rd"
_FOLDERS = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
INITDB = shutil.which("initdb", path=os.pathsep.join(_FOLDERS))


class Postgres:
    def __init__(self, *, fsync=False):
        self._folder = tempfile.TemporaryDirectory()
        self._fsync = fsync
        self._numbers = count()
        user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it will not run as root
        if user:
            shutil.chown(self._folder.name, user)
        self._how = {"user": user, "cwd": self._folder.name, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        Path(self._folder.name, "secret").write_text(PASSWORD)
        options = ["--username=ana", "--pwfile=secret", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run([INITDB, "--no-sync", *options, "data"], check=True, **self._how)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.send(signal.SIGCONT)
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self._folder.cleanup()

    def start(self):
        """After a kill it refuses to start until its old processes have gone, so it is tried again."""
        import psycopg

        program = Path(INITDB).resolve().with_name("postgres")
        command = [program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = None
        for _ in range(1200):
            if self.process is None or self.process.poll() is not None:
                self.process = subprocess.Popen([*command, *([] if self._fsync else ["-F"])], **self._how)
            with suppress(psycopg.OperationalError):
                return self.connect().close()
            time.sleep(0.1)
        raise TimeoutError("PostgreSQL did not start")

    def send(self, number):
        """Signal every one of its processes, each of which has a process group of its own."""
        if self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True).stdout
        for child in map(int, children.split()):
            with suppress(ProcessLookupError):
                os.kill(child, number)
        self.process.send_signal(number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.wait()

    def connect(self, name="postgres"):
        import psycopg

        login = {"host": "127.0.0.1", "port": self.port, "user": "ana", "password": PASSWORD}
        return psycopg.connect(**login, dbname=name, autocommit=True)

    def create_database(self):
        name = f"shop{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def url(self, name):
        return f"postgresql://ana:{PASSWORD}@127.0.0.1:{self.port}/{name}"
