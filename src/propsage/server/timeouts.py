"""Limits on how long a request may take to arrive, which Uvicorn lacks."""

import asyncio
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from propsage.server.messages import Refusal

SILENT_SECONDS = 5.0  # a request is dropped once a whole period of this length has brought no byte of it
TOTAL_SECONDS = 60.0  # or once it has taken this long

_BODY = Refusal(error="The request took too long to arrive.").model_dump_json(exclude_unset=True).encode()
_ANSWER = (
    b"HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
)


class TimedProtocol(HttpToolsProtocol):
    """Drops a connection whose request stalls, and at shutdown one whose request has not wholly arrived."""

    _timer: asyncio.TimerHandle | None = None  # runs while a request is arriving
    _deadline = 0.0
    _heard = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._heard = True
        self._start_timer()  # blank lines begin no request, but they do stop Uvicorn's timer for idle connections
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._start_timer()
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._timer is None or self._is_answering():
            super().shutdown()
        else:
            self.transport.close()

    def _is_answering(self) -> bool:
        """Whether an earlier request on this connection arrived whole, and still awaits its answer."""
        cycle = self.cycle
        return bool(self.pipeline) or (cycle is not None and not cycle.more_body and not cycle.response_complete)

    def _start_timer(self) -> None:
        if self._timer is None:
            self._deadline = time.monotonic() + TOTAL_SECONDS
            self._wait()

    def _wait(self) -> None:
        self._heard = False
        self._timer = self.loop.call_later(SILENT_SECONDS, self._check)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _check(self) -> None:
        if self._is_answering() or (self._heard and time.monotonic() < self._deadline):
            self._wait()
            return
        if self.cycle is not None and self.cycle.more_body and not self.cycle.response_started:
            self.transport.write(_ANSWER)
        self.transport.close()
