"""The endpoints: each reads a message, hands the work to a thread, and writes the answer."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from propsage.errors import DataError, PropsageError, RequestError
from propsage.live import Answer, Live
from propsage.server import messages
from propsage.server.bodies import Receiver
from propsage.server.guard import reply
from propsage.server.messages import read_body, read_fields
from propsage.server.metrics import Metrics
from propsage.server.queues import ScoringWorker, Worker
from propsage.server.specification import specify

_SMALL_BODY = 2048  # bytes

Written = TypeVar("Written", bound=Answer)


def make_app(live: Live, metrics: Metrics) -> FastAPI:
    app = FastAPIOffline(title="propsage", redoc_url=None, swagger_ui_parameters={"validatorUrl": None})
    app.openapi = lambda: specify(live.state.model)  # type: ignore[method-assign]
    endpoints = _Endpoints(live, metrics)
    app.add_route("/score", endpoints.score, ["POST"])
    app.add_route("/rows", endpoints.rows, ["POST", "PATCH", "DELETE"])
    app.add_route("/explain", endpoints.explain, ["POST"])
    app.add_route("/health", endpoints.health, ["GET"])
    app.add_route("/metrics", endpoints.metrics, ["GET"])
    app.add_exception_handler(PropsageError, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    return app


class _Endpoints:
    def __init__(self, live: Live, metrics: Metrics) -> None:
        self._live = live
        self._metrics = metrics
        self._receiver = Receiver()
        self._scorer = ScoringWorker(live)
        self._writer = Worker("writer")
        self._explainer = Worker("explainer")
        self._eraser = Worker("eraser")

    async def health(self, request: Request) -> Response:
        return reply(messages.HealthAnswer(status="ok", model=self._live.state.model.id))

    async def metrics(self, request: Request) -> Response:
        waiting = {
            "score": self._scorer.waiting,
            "write": self._writer.waiting,
            "explain": self._explainer.waiting,
            "erase": self._eraser.waiting,
        }
        exported = self._metrics.export(self._live.state, waiting, self._live.performance)
        return Response(exported, media_type=CONTENT_TYPE_LATEST)

    async def score(self, request: Request) -> Response:
        store = read_fields(messages.ScoreParameters, dict(request.query_params)).store
        content = await self._receiver.receive(request)
        worker = self._writer if store else self._scorer
        with worker.admit(len(content)):
            body = read_body(messages.ScoreRequest, content)
            if store or body.at is not None:
                request_id = _request_id(request, body)
                work = partial(self._live.score, body.rows, at=body.at, store=store, request_id=request_id)
                answer = await worker.run(work, inline=body.at is None and self._is_small_and_alone(content))
            else:
                answer = await self._scorer.score({} if body.rows is None else body.rows)
        return _reply_with_notes(messages.ScoreAnswer(model=answer.model, scores=answer.scores), answer)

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

    def _is_small_and_alone(self, content: bytearray) -> bool:
        waiting = self._scorer.waiting + self._writer.waiting + self._explainer.waiting
        return len(content) <= _SMALL_BODY and waiting == 1 and not self._live.is_busy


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
    return reply(messages.Refusal(error=str(error)), 422 if isinstance(error, DataError) else 507)
