"""The OpenAPI document, made from the schema of the model in use."""

from importlib.metadata import version
from typing import Any

from propsage.live import MOST_ROWS, Form
from propsage.live.form import Field, Purpose
from propsage.live.keeper import Served

Json = dict[str, Any]

_TEXT: Json = {"type": "string"}
_TYPES: dict[str, Json] = {
    "key": {"type": ["string", "integer"]},
    "text": {"type": ["string", "number", "boolean"]},
    "boolean": {"type": ["boolean"]},
    "number": {"type": ["number"]},
    "time": {"type": ["string"], "format": "date-time"},
    "steps": {"type": ["integer"]},
    "list": {"type": ["array"], "items": _TEXT},
    "vector": {"type": ["array"], "items": {"type": "number"}},
}
_REFUSALS = {
    "400": "The body is not JSON, or is nested too deeply.",
    "401": "The token is missing or wrong.",
    "403": "The host or origin is not allowed.",
    "404": "A key names no row.",
    "409": "The request id was used for another request.",
    "413": "The body is too large, or has too many rows.",
    "415": "The content type is not application/json.",
    "422": "A row or field is wrong. Nothing was stored.",
    "429": "Too many requests are waiting.",
    "507": "The disk refused the write.",
}


def _object(properties: Json, required: list[str], **more: Any) -> Json:
    return {"type": "object", "properties": properties, "required": required} | more


def _rows(fields: dict[str, Field], required: list[str], key: tuple[str, ...]) -> Json:
    def spec(name: str, field: Field) -> Json:
        size = {"minItems": field.size, "maxItems": field.size} if field.size else {}
        return _TYPES[field.type] | size | {"type": _TYPES[field.type]["type"] + ["null"] * (name not in key)}

    row = _object({name: spec(name, field) for name, field in fields.items()}, required)
    return {"type": "array", "maxItems": MOST_ROWS, "items": row}


def _tables(form: Form, purpose: Purpose) -> Json:
    tables = {}
    for name, fields in form.fields.items():
        key, required = form.description.schema.tables[name].key, form.required(name, purpose)
        if key or purpose != "change":
            tables[name] = _rows(
                {column: fields[column] for column in required} if purpose == "remove" else fields, required, key
            )
    return _object(tables, [], additionalProperties=False)


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(summary: str, body: Json, required: list[str], answer: Json, *parameters: Json) -> Json:
    found = _object({"model": _TEXT, **answer, "notes": {"type": "array", "items": _TEXT}}, ["model", *answer])
    error = _content({"$ref": "#/components/schemas/Error"})
    return {
        "summary": summary,
        "parameters": list(parameters),
        "requestBody": {"required": True} | _content(_object(body, required, additionalProperties=False)),
        "responses": {"200": {"description": "Done."} | _content(found)}
        | {status: {"description": text} | error for status, text in _REFUSALS.items()},
    }


def specify(model: Served) -> Json:
    form, task, number = model.form, model.bundle.description.task, {"type": "number"}
    classes = {"regression": [], "binary": ["probability"]}.get(
        task.kind, [f"probability_{name}" for name in task.classes]
    )
    key = {column: _TYPES[form.asked_fields[column].type] for column in form.asked.key}
    scores = {
        "type": "array",
        "items": _object(key | {"prediction": {}} | dict.fromkeys(classes, number), ["prediction", *classes]),
    }
    about = "A retry with the same id changes nothing. The body's request_id does the same."
    retry = {"name": "Idempotency-Key", "in": "header", "description": about, "schema": _TEXT}
    store = {"name": "store", "in": "query", "description": "Store the rows too.", "schema": {"type": "boolean"}}
    asked = {"rows": _tables(form, "add"), "at": _rows(form.asked_fields, [*key], form.asked.key), "request_id": _TEXT}
    factor = _object(
        {"kind": _TEXT, "place": _TEXT, "text": _TEXT, "effect": number}, ["kind", "place", "text", "effect"]
    )
    part = {"type": ["string", "integer"]}

    def writing(summary: str, purpose: Purpose) -> Json:
        body = {"rows": _tables(form, purpose), "request_id": _TEXT}
        return _operation(summary, body, ["rows"], {"rows": {"type": "integer"}}, retry)

    def reading(summary: str) -> Json:
        return {"get": {"summary": summary, "responses": {"200": {"description": "Done."}}}}

    return {
        "openapi": "3.1.0",
        "info": {"title": "propsage", "version": version("propsage"), "summary": f"Scores {model.report.target}."},
        "paths": {
            "/score": {
                "post": _operation("Score rows, or the keys in at", asked, [], {"scores": scores}, store, retry)
            },
            "/rows": {
                "post": writing("Store rows, in place of any with the same keys", "add"),
                "patch": writing("Change some columns of known rows", "change"),
                "delete": writing("Delete rows by key", "remove"),
            },
            "/explain": {
                "post": _operation(
                    "What moved one row's score",
                    {"key": {"anyOf": [part, {"type": "array", "items": part}]}, "rows": asked["rows"]},
                    ["key"],
                    {"score": number, "factors": {"type": "array", "items": factor}},
                )
            },
            "/health": reading("200 once the model is warm"),
            "/metrics": reading("Requests and drift, for Prometheus"),
        },
        "components": {
            "schemas": {
                "Error": _object(
                    {"error": _TEXT, "table": _TEXT, "row": {"type": "integer"}, "field": _TEXT}, ["error"]
                )
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }
