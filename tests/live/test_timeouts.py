"""Requests that never finish arriving hold up neither other callers nor a shutdown."""

import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from serving import Server
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from propsage.server.bodies import MOST_BYTES
from propsage.server.queues import MOST_WAITING
from propsage.server.timeouts import TimedProtocol


def head(length):
    return (
        b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        % length
    )


def half_send(stack, port, content):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
    connection.sendall(content)
    return connection


def test_half_sent_requests_hold_up_neither_a_score_nor_a_shutdown(folder, shop):
    body = {"rows": {"payments": shop[1]["payments"].head(1).to_dicts()}}
    with Server(folder) as server, ExitStack() as stack:
        for _ in range(17):
            half_send(stack, server.port, head(MOST_BYTES) + b" " * (MOST_BYTES - 100_000))
        stalled = [half_send(stack, server.port, head(MOST_BYTES) + b"{") for _ in range(MOST_WAITING + 1)]
        half_send(stack, server.port, b"POST /sco")
        assert server.ask("POST", "/score", body)[0] == 200
        server.process.terminate()
        assert stalled[-1].recv(100) == b"", "it should be closed at once, and not left to time out"
        assert (server.process.wait(60), server.kill()) == (0, "")


@pytest.fixture
def port(monkeypatch):
    """A server that echoes bodies, with short limits."""

    async def echo(scope, receive, send):
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        await Response(body)(scope, receive, send)

    monkeypatch.setattr("propsage.server.timeouts.SILENT_SECONDS", 0.3)
    monkeypatch.setattr("propsage.server.timeouts.TOTAL_SECONDS", 0.5)
    server = uvicorn.Server(uvicorn.Config(echo, http=TimedProtocol, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def test_a_stalled_request_is_dropped(port):
    with ExitStack() as stack:
        starts = b"", b"\r\n", b"POST /sco", head(9) + b"{", head(2) + b"{}" + head(9) + b"{"
        connections = [half_send(stack, port, start) for start in starts]
        *silent, stalled, second = (stack.enter_context(each.makefile("rb")).read() for each in connections)
    assert silent == [b""] * 3
    assert stalled.startswith(b"HTTP/1.1 408")
    assert second.startswith(b"HTTP/1.1 200") and b"{}HTTP/1.1 408" in second


def test_a_request_that_trickles_in_for_ever_is_dropped(port):
    with ExitStack() as stack, pytest.raises(ConnectionError):
        connection = half_send(stack, port, head(100_000))
        for _ in range(3000):
            connection.sendall(b" ")
            threading.Event().wait(0.01)
