"""The endpoints: each reads a message, hands the work to a thread, and writes the answer."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

from fastapi import Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from propsage.errors import DataError, PropsageError, RequestError, StoreUnavailable
from propsage.live import Answer, Live, ServerLive, WhenDown
from propsage.server import messages
from propsage.server.bodies import Receiver
from propsage.server.guard import reply
from propsage.server.messages import read_body, read_fields
from propsage.server.metrics import Metrics
from propsage.server.queues import ScoringWorker, Worker
from propsage.server.specification import specify

_SMALL_BODY = 16 << 10  # bytes
_BATCHED_FIELDS = {"rows", "request_id"}

Written = TypeVar("Written", bound=Answer)


def make_app(live: Live, endpoints: "Endpoints") -> ASGIApp:
    app = FastAPIOffline(title="propsage", redoc_url=None, swagger_ui_parameters={"validatorUrl": None})
    app.openapi = lambda: specify(live.state.model)  # type: ignore[method-assign]
    app.add_route("/score", endpoints.score, ["POST"])
    app.add_route("/rows", endpoints.rows, ["POST", "PATCH", "DELETE"])
    app.add_route("/explain", endpoints.explain, ["POST"])
    app.add_route("/health", endpoints.health, ["GET"])
    app.add_route("/metrics", endpoints.metrics, ["GET"])
    app.add_exception_handler(PropsageError, _refuse)
    app.add_exception_handler(HTTPException, _refuse)

    async def scores_first(scope: Scope, receive: Receive, send: Send) -> None:
        """The framework's layers would take a score a tenth of its time, and it needs none of them."""
        if scope.get("path") != "/score" or scope["method"] != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await endpoints.score(request)
        except PropsageError as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)

    return scores_first


class Endpoints:
    def __init__(self, live: ServerLive, metrics: Metrics, when_down: WhenDown) -> None:
        self.export_metrics: Callable[[], bytes] = self._own_metrics
        self._live = live
        self._metrics = metrics
        self._when_down = when_down
        self._receiver = Receiver()
        self._scorer = ScoringWorker("scorer", live, self._is_alone, store=False)
        self._writer = ScoringWorker("writer", live, self._is_alone, store=True)
        self._explainer = Worker("explainer")
        self._eraser = Worker("eraser")

    async def health(self, request: Request) -> Response:
        """503 only if no score can be had, so that a load balancer keeps the servers that still give stale ones."""
        model = self._live.state.model.id
        if self._live.store_is_up:
            return reply(messages.HealthAnswer(status="ok", model=model))
        status = 503 if self._when_down == "refuse" else 200
        return reply(messages.HealthAnswer(status="store down", model=model), status)

    async def metrics(self, request: Request) -> Response:
        return Response(self.export_metrics(), media_type=CONTENT_TYPE_LATEST)

    async def score(self, request: Request) -> Response:
        parameters = _score_parameters(request.scope["query_string"])
        store = parameters.store
        content = await self._receiver.receive(request)
        worker = self._writer if store else self._scorer
        with worker.admit(len(content)):
            body = read_body(messages.ScoreRequest, content)
            request_id = _request_id(request, body) if store else None
            reasons = body.reasons or parameters.reasons
            if len(content) <= _SMALL_BODY and not reasons and body.model_fields_set <= _BATCHED_FIELDS:
                answer = await worker.score({} if body.rows is None else body.rows, request_id)
            else:
                work = partial(
                    self._live.score,
                    body.rows,
                    at=body.at,
                    store=store,
                    request_id=request_id,
                    reasons=reasons,
                    top=body.top,
                    among=body.among,
                    repeats=body.repeats,
                )
                answer = await worker.run(work)
        message = messages.ScoreAnswer(model=answer.model, scores=answer.scores)
        if answer.stale:
            message.stale = True
        return _reply_with_notes(message, answer)

    async def rows(self, request: Request) -> Response:
        content = await self._receiver.receive(request)
        if request.method == "DELETE":
            return await self._delete(request, content)
        answer = await self._write(request, content, self._live.add if request.method == "POST" else self._live.change)
        return _reply_with_notes(messages.WriteAnswer(model=answer.model, rows=answer.rows), answer)

    async def explain(self, request: Request) -> Response:
        content = await self._receiver.receive(request)
        with self._explainer.admit(len(content)):
            body = read_body(messages.ExplainRequest, content)
            model = self._live.state.model.id
            explanation = await self._explainer.run(partial(self._live.explain, body.key, body.rows))
        return reply(messages.ExplainAnswer(model=model, **vars(explanation)))

    async def _delete(self, request: Request, content: bytearray) -> Response:
        """The writer's thread only records the deletion, so that no write waits for the erasure."""
        wait = read_fields(messages.DeleteParameters, dict(request.query_params)).wait
        delete = partial(self._live.remove, wait=False)
        if wait:
            with self._eraser.admit(0):
                removal = await self._write(request, content, delete)
                removal = await self._eraser.run(partial(self._live.wait_for_erasure, removal))
        else:
            removal = await self._write(request, content, delete)
        message = messages.DeleteAnswer(model=removal.model, rows=removal.rows, erased=removal.erased)
        return _reply_with_notes(message, removal)

    async def _write(self, request: Request, content: bytearray, write: Callable[..., Written]) -> Written:
        with self._writer.admit(len(content)):
            body = read_body(messages.WriteRequest, content)
            return await self._writer.run(partial(write, body.rows, request_id=_request_id(request, body)))

    def _is_alone(self, requests: int) -> bool:
        waiting = self._scorer.waiting + self._writer.waiting + self._explainer.waiting
        return waiting == requests and not self._live.is_busy

    def _own_metrics(self) -> bytes:
        waiting = {
            "score": self._scorer.waiting,
            "write": self._writer.waiting,
            "explain": self._explainer.waiting,
            "erase": self._eraser.waiting,
        }
        self._live.flush()
        return self._metrics.export(self._live, waiting)


@lru_cache(maxsize=16)
def _score_parameters(query: bytes) -> messages.ScoreParameters:
    return read_fields(messages.ScoreParameters, dict(QueryParams(query)))


def _request_id(request: Request, body: messages.RetriableBody) -> str | None:
    return body.request_id or request.headers.get("idempotency-key") or None


def _reply_with_notes(message: messages.NotedAnswer, answer: Answer) -> Response:
    if answer.notes:
        message.notes = [str(note) for note in answer.notes]
    return reply(message)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return reply(messages.Refusal(error=error.detail), error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestError):
        refusal = messages.Refusal.model_validate({"error": str(error), **error.place})
        return reply(refusal, error.status, {"Retry-After": "1"} if error.status == 429 else None)
    if isinstance(error, StoreUnavailable):
        return reply(messages.Refusal(error=str(error)), 503, {"Retry-After": "1"})
    return reply(messages.Refusal(error=str(error)), 422 if isinstance(error, DataError) else 507)
