"""Binds the address, opens the model and its store, and runs Uvicorn."""

import gc
import ipaddress
import logging
import signal
import socket
import sys
from pathlib import Path

import uvicorn

from propsage.errors import SettingError, argument
from propsage.live import Live
from propsage.server.app import make_app
from propsage.server.guard import Guard
from propsage.server.metrics import Metrics
from propsage.server.timeouts import TimedProtocol

_SHORTEST_TOKEN = 16
_SHUTDOWN_SECONDS = 20  # for a caller that never reads its answer


def serve(model: Path, store: Path | None, host: str, port: int, token: str | None) -> None:
    """Serve a model until a signal stops it. With no token, only loopback addresses are allowed."""
    if token is not None and (len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable())):
        raise SettingError(
            f"The token should be at least {_SHORTEST_TOKEN} ASCII characters, such as 32 random letters."
        )
    logging.basicConfig(format="%(message)s")
    logging.getLogger("propsage").setLevel(logging.INFO)
    metrics = Metrics()
    with _bind(host, port, token) as listener, Live(model, store, watch=metrics.watch) as live:
        app = Guard(make_app(live, metrics), token, metrics)
        config = uvicorn.Config(
            app,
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
        listener.listen(config.backlog)
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        print(f"Serving the model {live.state.model.id} at {url}, with its API's page at {url}/docs", flush=True)
        # Uvicorn raises the signal again once it has stopped, and the store should still be closed after that.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        uvicorn.Server(config).run([listener])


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
