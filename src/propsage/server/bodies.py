"""Receives requests' bodies, within limits on each one's size and on the memory of all that are still arriving."""

from starlette.requests import Request

from propsage.errors import RequestError

MOST_BYTES = 8 << 20
MOST_ARRIVING_BYTES = 128 << 20
_ALWAYS_ROOM = 64 << 10  # so that large uploads cannot crowd out ordinary requests


class Receiver:
    """Counts the bytes that have come, and never those that a header promises."""

    def __init__(self) -> None:
        self._arriving = 0

    async def receive(self, request: Request) -> bytearray:
        headers = dict(request.scope["headers"])
        content_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if content_type != b"application/json":  # a page can post any other type without asking first
            raise RequestError("Send the header Content-Type: application/json.", 415)
        _check_size(int(headers.get(b"content-length", 0)))
        content = bytearray()
        try:
            async for chunk in request.stream():
                content += chunk
                self._arriving += len(chunk)
                _check_size(len(content))
                if len(content) > _ALWAYS_ROOM and self._arriving > MOST_ARRIVING_BYTES:
                    raise RequestError("Too many large requests are arriving. Try again shortly.", 429)
        finally:
            self._arriving -= len(content)
        return content.removeprefix(b"\xef\xbb\xbf")


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise RequestError(f"The body is over the limit of {MOST_BYTES >> 20} MiB. Split it.", 413)
