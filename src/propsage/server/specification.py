"""The OpenAPI document, which Pydantic makes from the types that the server reads and writes."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from propsage.live import ServedModel, score_type
from propsage.server import messages

Json = dict[str, Any]

_REFUSALS = {
    400: "The body is not JSON, or is nested too deeply.",
    401: "The token is missing or wrong.",
    403: "The host or origin is not allowed.",
    404: "A key names no row.",
    408: "The request took too long to arrive.",
    409: "The request id was used for another request.",
    413: "The body is too large, or has too many rows.",
    415: "The content type is not application/json.",
    422: "A row or field is wrong. Nothing was stored.",
    429: "Too many requests are waiting.",
    507: "The disk refused the write. Nothing was stored.",
}
_WITH_A_BODY = 400, 401, 403, 408, 413, 415, 422, 429
_WRITING = *_WITH_A_BODY, 409, 507
_RETRY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same as the body's request_id.",
    "schema": {"type": "string"},
}


@dataclass(frozen=True, kw_only=True)
class _Operation:
    method: str
    path: str
    summary: str
    answer: type[messages.Answer] | None  # None for plain text
    refusals: tuple[int, ...]
    body: type[messages.Body] | None = None
    parameters: type[messages.Parameters] = messages.Parameters


def _filled(kind: Any, *parameters: Any) -> Any:
    """A generic message with its type parameters given, under a short name."""
    name = " ".join([kind.__name__, *(parameter.__name__ for parameter in parameters[:1])])
    return type(name, (kind[parameters],), {})


def _operations(model: ServedModel) -> list[_Operation]:
    rows = model.validator.rows_types
    return [
        _Operation(
            method="post",
            path="/score",
            summary="Score rows, or the keys in at",
            parameters=messages.ScoreParameters,
            body=_filled(messages.ScoreRequest, rows["add"], model.validator.at_type),
            answer=_filled(messages.ScoreAnswer, score_type(model)),
            refusals=_WRITING,
        ),
        _Operation(
            method="post",
            path="/rows",
            summary="Store rows, in place of any with the same keys",
            body=_filled(messages.WriteRequest, rows["add"]),
            answer=messages.WriteAnswer,
            refusals=_WRITING,
        ),
        _Operation(
            method="patch",
            path="/rows",
            summary="Change some columns of known rows",
            body=_filled(messages.WriteRequest, rows["change"]),
            answer=messages.WriteAnswer,
            refusals=(*_WRITING, 404),
        ),
        _Operation(
            method="delete",
            path="/rows",
            summary="Delete rows by key",
            parameters=messages.DeleteParameters,
            body=_filled(messages.WriteRequest, rows["remove"]),
            answer=messages.DeleteAnswer,
            refusals=_WRITING,
        ),
        _Operation(
            method="post",
            path="/explain",
            summary="What moved one row's score",
            body=_filled(messages.ExplainRequest, rows["add"]),
            answer=messages.ExplainAnswer,
            refusals=_WITH_A_BODY,
        ),
        _Operation(
            method="get",
            path="/health",
            summary="200 once the model is warm",
            answer=messages.HealthAnswer,
            refusals=(403,),
        ),
        _Operation(
            method="get",
            path="/metrics",
            summary="Requests and drift, for Prometheus",
            answer=None,
            refusals=(401, 403),
        ),
    ]


def specify(model: ServedModel) -> Json:
    operations = _operations(model)
    kinds = [messages.Refusal, *(kind for each in operations for kind in (each.body, each.answer) if kind)]
    references, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template="#/components/schemas/{model}"
    )
    contents = {kind: {"application/json": {"schema": schema}} for (kind, _), schema in references.items()}
    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method] = _describe(operation, contents)
    return {
        "openapi": "3.1.0",
        "info": {"title": "propsage", "version": version("propsage"), "summary": f"Scores {model.report.target}."},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _describe(operation: _Operation, contents: dict[Any, Json]) -> Json:
    parameters = [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in operation.parameters.model_json_schema()["properties"].items()
    ]
    answer = contents[operation.answer] if operation.answer else {"text/plain": {}}
    responses = {"200": {"description": "Done.", "content": answer}}
    for status in sorted(operation.refusals):
        responses[str(status)] = {"description": _REFUSALS[status], "content": contents[messages.Refusal]}
    described: Json = {"summary": operation.summary, "parameters": parameters, "responses": responses}
    if operation.body is not None:
        described["requestBody"] = {"required": True, "content": contents[operation.body]}
        if issubclass(operation.body, messages.RetriableBody):
            parameters.append(_RETRY_HEADER)
    return described
