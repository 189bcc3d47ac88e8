"""The OpenAPI document, which Pydantic makes from the types that the server reads and writes."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel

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
    503: "The store cannot be reached. A write may have been stored all the same, so retry it with its id.",
    507: "The disk refused the write. Nothing was stored.",
}
_WITH_A_BODY = 400, 401, 403, 408, 413, 415, 422, 429, 503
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


def _operations(model: ServedModel) -> list[_Operation]:
    rows = model.validator.rows_types
    # The types that fill these in are made at run time, which a type checker cannot follow.
    score_request: Any = messages.ScoreRequest
    score_answer: Any = messages.ScoreAnswer
    write_request: Any = messages.WriteRequest
    explain_request: Any = messages.ExplainRequest
    return [
        _Operation(
            method="post",
            path="/score",
            summary="Score rows, or keys",
            parameters=messages.ScoreParameters,
            body=score_request[rows["add"], model.validator.at_type],
            answer=score_answer[score_type(model)],
            refusals=_WRITING,
        ),
        _Operation(
            method="post",
            path="/rows",
            summary="Store rows, in place of any with the same keys",
            body=write_request[rows["add"]],
            answer=messages.WriteAnswer,
            refusals=_WRITING,
        ),
        _Operation(
            method="patch",
            path="/rows",
            summary="Change some columns of known rows",
            body=write_request[rows["change"]],
            answer=messages.WriteAnswer,
            refusals=(*_WRITING, 404),
        ),
        _Operation(
            method="delete",
            path="/rows",
            summary="Delete rows by key",
            parameters=messages.DeleteParameters,
            body=write_request[rows["remove"]],
            answer=messages.DeleteAnswer,
            refusals=_WRITING,
        ),
        _Operation(
            method="post",
            path="/explain",
            summary="Explain one row's score",
            body=explain_request[rows["add"]],
            answer=messages.ExplainAnswer,
            refusals=_WITH_A_BODY,
        ),
        _Operation(
            method="get",
            path="/health",
            summary="Answer 200 once the model is ready, or 503 while the store is down and scores are refused",
            answer=messages.HealthAnswer,
            refusals=(403,),
        ),
        _Operation(
            method="get",
            path="/metrics",
            summary="Report on requests and drift, in Prometheus's format",
            answer=None,
            refusals=(401, 403),
        ),
    ]


def specify(model: ServedModel) -> Json:
    paths: dict[str, Json] = {}
    for operation in _operations(model):
        paths.setdefault(operation.path, {})[operation.method] = _describe(operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "propsage", "version": version("propsage"), "summary": f"Scores {model.report.target}."},
        "paths": paths,
        "components": {
            "schemas": {"Error": messages.Refusal.model_json_schema()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _describe(operation: _Operation) -> Json:
    parameters = [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in operation.parameters.model_json_schema()["properties"].items()
    ]
    answer = _content(operation.answer) if operation.answer else {"text/plain": {}}
    refusal = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    responses = {"200": {"description": "Done.", "content": answer}}
    for status in sorted(operation.refusals):
        responses[str(status)] = {"description": _REFUSALS[status], "content": refusal}
    described: Json = {"summary": operation.summary, "parameters": parameters, "responses": responses}
    if operation.body is not None:
        described["requestBody"] = {"required": True, "content": _content(operation.body)}
        if issubclass(operation.body, messages.RetriableBody):
            parameters.append(_RETRY_HEADER)
    return described


def _content(message: type[BaseModel]) -> Json:
    """The message's schema with its parts written in place, so that each operation shows the model's own columns."""
    schema = message.model_json_schema()
    parts = schema.pop("$defs", {})
    del schema["title"]  # Python's name for the type

    def in_place(node: Any) -> Any:
        if isinstance(node, list):
            return [in_place(item) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            own = {name: value for name, value in node.items() if name != "$ref"}
            node = parts[reference.removeprefix("#/$defs/")] | own
        return {name: in_place(value) for name, value in node.items()}

    return {"application/json": {"schema": in_place(schema)}}
