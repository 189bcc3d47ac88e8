"""Binds the address, opens the model and its store, and runs Uvicorn."""

import gc
import ipaddress
import logging
import signal
import socket
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvicorn

from propsage.errors import SettingError, argument
from propsage.kernels.launch import limit_threads, threads
from propsage.live import ServerLive, WhenDown, load_model, locate
from propsage.server.app import Endpoints, make_app
from propsage.server.guard import Guard
from propsage.server.metrics import Metrics
from propsage.server.timeouts import TimedProtocol
from propsage.server.worker_metrics import WorkerMetrics
from propsage.server.workers import Announce, supervise
from propsage.store import open_store

_SHORTEST_TOKEN = 16
_SHUTDOWN_SECONDS = 20  # for a caller that never reads its answer


@dataclass(frozen=True, kw_only=True)
class _Options:
    """What each of a server's processes is started with."""

    model: Path
    store: str | None = field(repr=False)
    when_down: WhenDown
    token: str | None = field(repr=False)
    listener: socket.socket
    workers: int


def serve(
    model: Path,
    store: str | None,
    host: str,
    port: int,
    token: str | None,
    *,
    workers: int = 1,
    when_down: WhenDown = "stale",
) -> None:
    """Serve a model until a signal stops it. With no token, only loopback addresses are allowed."""
    if token is not None and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable())):
        raise SettingError(
            f"The token should be at least {_SHORTEST_TOKEN} ASCII characters, such as 32 random letters."
        )
    _set_up_process()
    with _bind(host, port, token) as listener:
        options = _Options(
            model=model, store=store, when_down=when_down, token=token, listener=listener, workers=workers
        )
        announce = partial(_announce, listener)
        if workers == 1:
            _run(options, None, 0, announce)
            return
        folder, location = locate(model, store)
        load_model(folder)  # so that a wrong one is refused before a store is made beside it
        # The supervisor makes the store if need be, and keeps other servers out of a SQLite file.
        with closing(open_store(location)), tempfile.TemporaryDirectory(prefix="propsage-") as shared:
            supervise(partial(_run, options, Path(shared)), workers, announce)


def _set_up_process() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("propsage").setLevel(logging.INFO)
    # Uvicorn raises the signal again once it has stopped, and the store should still be closed after that.
    signal.signal(signal.SIGTERM, _exit)


def _exit(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the closing short
    sys.exit(0)


def _announce(listener: socket.socket, model: str) -> None:
    address, port = listener.getsockname()[:2]
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
    print(f"Serving the model {model} at {url}, with its API's page at {url}/docs", flush=True)


def _run(options: _Options, metrics_folder: Path | None, number: int, announce: Announce) -> None:
    """Answer requests in this process. It is a worker if it has a folder in which to share its metrics."""
    if metrics_folder is not None:
        _set_up_process()
        limit_threads(max(1, threads() // options.workers))
    metrics = Metrics()
    as_worker = metrics_folder is not None
    with ServerLive(
        options.model, options.store, when_down=options.when_down, watch=metrics.watch, as_worker=as_worker
    ) as live:
        endpoints = Endpoints(live, metrics, options.when_down)
        if metrics_folder is not None:
            endpoints.export_metrics = WorkerMetrics(metrics_folder, number, endpoints.export_metrics).export
        config = uvicorn.Config(
            Guard(make_app(live, endpoints), options.token, metrics),
            http=TimedProtocol,
            ws="none",
            access_log=False,  # it would hold whatever a caller put in an address
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        gc.freeze()  # a full collection of what the libraries hold would stall a request for 100 ms
        sys.setswitchinterval(0.0005)
        options.listener.listen(config.backlog)
        announce(live.state.model.id)
        uvicorn.Server(config).run([options.listener])


def _bind(host: str, port: int, token: str | None) -> socket.socket:
    """Nothing is accepted until the model is warm, but a port that is taken is found out at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise SettingError(
                f"Other machines could reach {host}, so it needs a token. Set PROPSAGE_TOKEN, "
                f"or give {argument('token_file')}."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise SettingError(f"Cannot listen at {host}, port {port}: {getattr(error, 'strerror', error)}.") from None
    return listener
