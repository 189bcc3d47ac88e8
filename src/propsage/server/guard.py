"""Who may ask: the token, and checks that keep a web page in the user's browser away from a local server."""

import hmac
import logging
import re
import time
import traceback
from typing import Any

from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from propsage.server.metrics import Metrics

_log = logging.getLogger("propsage")
_COUNTED = "/score", "/rows", "/explain"
_LOOPBACK = re.compile(rb"(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?", re.IGNORECASE)


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self.app, self.token, self.metrics = app, token and token.encode(), metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), 499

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
        except Exception as error:  # the framework has answered 500. The message may quote a row, so it is left out
            _log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
        route = scope["path"] if scope["path"] in _COUNTED else "other"
        return self.metrics.count(route, status, time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        # A page can point its own name at 127.0.0.1, but cannot change the name that it sends, or learn the token.
        if self.token is None and not _LOOPBACK.fullmatch(host):
            return reply({"error": "Without a token, this server answers only to localhost and 127.0.0.1."}, 403)
        if origin is not None and origin.partition(b"://")[2] != host:
            return reply({"error": "A page from another origin may not use this server."}, 403)
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if (
            self.token
            and scope["path"] != "/health"
            and not (hmac.compare_digest(given, self.token) and scheme.lower() == b"bearer")
        ):
            return reply({"error": "Send the header Authorization: Bearer TOKEN."}, 401, {"WWW-Authenticate": "Bearer"})
        return None
