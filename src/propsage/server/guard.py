"""Who may ask: the token, and checks that keep a web page in the user's browser away from a local server."""

import hmac
import logging
import re
import time
import traceback

from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from propsage.server.messages import Refusal
from propsage.server.metrics import Metrics

_log = logging.getLogger("propsage")
_COUNTED = "/score", "/rows", "/explain"
_CALLER_LEFT = 499
_LOOPBACK = re.compile(rb"(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?", re.IGNORECASE)


def reply(message: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(message.model_dump_json(exclude_unset=True), status, headers, "application/json")


class Guard:
    """Wraps the application: refuses callers, counts and times the rest, and keeps rows out of the log."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self.app = app
        self.token = None if token is None else token.encode()
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start = time.perf_counter()
        status = _CALLER_LEFT

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-content-type-options", b"nosniff"),
                    (b"x-frame-options", b"DENY"),
                ]
            await send(message)

        try:
            await (self._refusal(scope) or self.app)(scope, receive, sending)
        except ClientDisconnect:
            pass
        except Exception as error:  # its message may quote a row, so it is left out
            _log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
            if status == _CALLER_LEFT:  # nothing has been sent yet
                await reply(Refusal(error="The server failed, and has logged where."), 500)(scope, receive, sending)
        route = scope["path"] if scope["path"] in _COUNTED else "other"
        return self.metrics.count(route, status, time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        origin = headers.get(b"origin")
        # A page can point its own name at 127.0.0.1, but cannot change the name that it sends, or learn the token.
        if self.token is None and not _LOOPBACK.fullmatch(host):
            return reply(Refusal(error="Without a token, this server answers only to localhost and 127.0.0.1."), 403)
        if origin is not None and origin.partition(b"://")[2] != host:
            return reply(Refusal(error="A page from another origin may not use this server."), 403)
        if self.token is None or scope["path"] == "/health":
            return None
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if hmac.compare_digest(given, self.token) and scheme.lower() == b"bearer":
            return None
        return reply(Refusal(error="Send the header Authorization: Bearer TOKEN."), 401, {"WWW-Authenticate": "Bearer"})
