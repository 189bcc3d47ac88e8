"""A real `propsage serve` on loopback, a client for it, and what tests of live rows share."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing

from propsage import store


def numbers(answer):
    return [score["probability"] for score in answer.scores]


def stored(folder, table):
    """Every version that the store beside a model has of a table's rows."""
    with store.reading(folder.with_name(f"{folder.name}.store")) as log:
        return [write.values for writes in log.writes(table=table) for write in writes]


def on_disk(folder):
    """The bytes of all a folder's files. Another process reads them, or this one would lose its locks on a store."""
    return subprocess.run(["find", folder, "-type", "f", "-exec", "cat", "{}", "+"], capture_output=True).stdout


def until(is_done):
    """Wait for something that is done in the background."""
    for _ in range(2400):
        if is_done():
            return
        time.sleep(0.05)
    raise TimeoutError("It never happened.")


class Server:
    @staticmethod
    def command(model):
        return [sys.executable, "-m", "propsage", "serve", str(model), "--port", "0"]

    def __init__(self, model, *options, before=None, **environment):
        self.process = subprocess.Popen(
            [*self.command(model), *map(str, options)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=before,
        )
        line = self.process.stdout.readline()
        assert line.startswith("Serving"), line + self.process.stdout.read()
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def kill(self):
        """Returns what it logged."""
        self.process.kill()
        return "" if self.process.stdout.closed else self.process.communicate()[0]

    def ask(self, method, path, body=None, **headers):
        """The status, and the answer."""
        content = body if isinstance(body, bytes | None) else json.dumps(body, default=str).encode()
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.getheader("content-type") else text
