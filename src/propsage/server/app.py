"""The endpoints. Bodies are read here and checked by the live model, whose schema can change while it runs."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from propsage.errors import DataError, PropsageError, RequestError, nearest
from propsage.live import Answer, Live
from propsage.server.bodies import Receiver
from propsage.server.guard import reply
from propsage.server.metrics import Metrics
from propsage.server.queues import Lane, Scorer
from propsage.server.specification import specify

_SMALL = 2048


def make_app(live: Live, metrics: Metrics) -> FastAPI:
    app = FastAPIOffline(title="propsage", redoc_url=None, swagger_ui_parameters={"validatorUrl": None})
    app.openapi = lambda: specify(live.state.model)  # type: ignore[method-assign]
    scorer, writer, explainer = Scorer(live), Lane("writer"), Lane("explainer")
    receiver = Receiver()

    def is_alone(content: bytearray) -> bool:
        return len(content) <= _SMALL and scorer.waiting + writer.waiting + explainer.waiting == 1 and not live.is_busy

    async def health(request: Request) -> Response:
        return reply({"status": "ok", "model": live.state.model.id})

    async def export(request: Request) -> Response:
        waiting = {"score": scorer.waiting, "write": writer.waiting, "explain": explainer.waiting}
        return Response(metrics.export(live.state, waiting), media_type=CONTENT_TYPE_LATEST)

    async def score(request: Request) -> Response:
        if (given := request.query_params.get("store", "false").lower()) not in ("true", "1", "false", "0"):
            raise RequestError("store should be true or false.", field="store")
        store = given in ("true", "1")
        content = await receiver.receive(request)
        with (lane := writer if store else scorer).admit(len(content)):
            body = _read(content, (), ("rows", "at", "request_id"))
            rows, at, name = body.get("rows"), body.get("at"), _request_id(request, body)
            if store or at is not None:
                work = partial(live.score, rows, at=at, store=store, request_id=name)
                answer = await lane.run(work, here=store and at is None and is_alone(content))
            else:
                answer = await scorer.score({} if rows is None else rows)
        return _answer(answer, scores=answer.scores)

    async def rows(request: Request) -> Response:
        write: Callable[..., Answer] = {"POST": live.add, "PATCH": live.change, "DELETE": live.remove}[request.method]
        content = await receiver.receive(request)
        with writer.admit(len(content)):
            body = _read(content, ("rows",), ("request_id",))
            answer = await writer.run(partial(write, body["rows"], request_id=_request_id(request, body)))
        return _answer(answer, rows=answer.rows)

    async def explain(request: Request) -> Response:
        content = await receiver.receive(request)
        with explainer.admit(len(content)):
            body = _read(content, ("key",), ("rows",))
            model, found = (
                live.state.model.id,
                await explainer.run(partial(live.explain, body["key"], body.get("rows"))),
            )
        return reply({"model": model} | vars(found))

    app.add_route("/score", score, ["POST"])
    app.add_route("/rows", rows, ["POST", "PATCH", "DELETE"])
    app.add_route("/explain", explain, ["POST"])
    app.add_route("/health", health, ["GET"])
    app.add_route("/metrics", export, ["GET"])
    app.add_exception_handler(PropsageError, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    return app


def _read(content: bytearray, required: Collection[str], optional: Collection[str]) -> dict[str, Any]:
    try:
        body = from_json(content, cache_strings="keys")
    except ValueError as error:
        raise RequestError(f"The body is not JSON: {error}.", 400) from None
    if not isinstance(body, dict):
        raise RequestError('The body should be an object, such as {"rows": {"TABLE": [{...}]}}.')
    for name in body.keys() - {*required, *optional}:
        hint = nearest(name[:80], [*required, *optional])
        raise RequestError(f"The body cannot have a field {name[:80]!r}. {hint}", field=name[:80])
    for name in required - body.keys():
        raise RequestError(f"The body lacks the field {name!r}.", field=name)
    return body


def _request_id(request: Request, body: dict[str, Any]) -> str | None:
    name = body.get("request_id") or request.headers.get("idempotency-key") or None
    if not isinstance(body.get("request_id"), str | None):
        raise RequestError("request_id should be text.", field="request_id")
    return name


def _answer(answer: Answer, **content: Any) -> Response:
    return reply({"model": answer.model} | content | ({"notes": [*map(str, answer.notes)]} if answer.notes else {}))


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply({"error": error.detail}, error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestError):
        return reply(
            {"error": str(error)} | error.place, error.status, {"Retry-After": "1"} if error.status == 429 else None
        )
    return reply({"error": str(error)}, 422 if isinstance(error, DataError) else 507)
