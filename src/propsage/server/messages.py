"""What requests and answers hold. The server reads and writes through these, and describes itself with them.

Rows and scores depend on the model in use, so they are type parameters. They are filled in for the OpenAPI document.
At run time they are left open, and `Live` checks rows against the very same types, for the model that it scores with.
"""

from typing import Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationError,
    create_model,
)
from pydantic_core import from_json

from propsage.errors import RequestError, nearest
from propsage.evaluation import MOST_REASONS, Explanation

Rows = TypeVar("Rows")
At = TypeVar("At")
Score = TypeVar("Score")
KeyPart = StrictStr | StrictInt | StrictFloat

_RETRY = "A retry with the same id changes nothing."
_REASONS = "Give this many reasons beside each score, as reason_1, effect_1 and so on. The address or the body may ask."


class Parameters(BaseModel):
    """What the address of a request may hold after its question mark."""


class ScoreParameters(Parameters):
    store: bool = Field(default=False, description="Store the rows too.")
    reasons: int = Field(default=0, ge=0, le=MOST_REASONS, description=_REASONS)


class DeleteParameters(Parameters):
    wait: bool = Field(default=True, description="Answer only once the rows have been erased from the disk.")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RetriableBody(Body):
    request_id: StrictStr | None = Field(
        default=None, description=f"{_RETRY} The header Idempotency-Key does the same."
    )


class ScoreRequest(RetriableBody, Generic[Rows, At]):
    rows: Rows | None = Field(default=None, description="Rows of any tables. Those of the target table are scored.")
    at: At | None = Field(default=None, description="Keys to score instead, each with a time if you wish.")
    top: StrictInt | None = Field(default=None, ge=1, description="For a ranking: how many items each example gets.")
    among: list[KeyPart] | None = Field(default=None, description="For a ranking: the only items that it may hold.")
    repeats: StrictBool = Field(default=True, description="For a ranking: whether to rank items already chosen.")
    reasons: StrictInt = Field(default=0, ge=0, le=MOST_REASONS, description=_REASONS)


class WriteRequest(RetriableBody, Generic[Rows]):
    rows: Rows = Field(description="A list of rows for each table, by the table's name.")


class ExplainRequest(Body, Generic[Rows]):
    key: KeyPart | list[KeyPart] = Field(description="A key, or a list of its parts and perhaps a time.")
    rows: Rows | None = Field(default=None, description="Rows to add first, which are not stored.")


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str = Field(description="The id of the model that answered.")


class NotedAnswer(Answer):
    notes: list[str] = Field(
        default_factory=list, description="What was dropped or guessed. Absent if there is nothing to say."
    )


class ScoreAnswer(NotedAnswer, Generic[Score]):
    scores: list[Score] = Field(description="One for each example, with the columns that predict gives.")
    stale: bool = Field(default=False, description="Present if the store is down, and the newest rows may be missing.")


class WriteAnswer(NotedAnswer):
    rows: int = Field(description="How many were stored, changed or deleted. It is 0 for a retry.")


class DeleteAnswer(WriteAnswer):
    erased: bool = Field(description="Whether they have left the disk yet. If not, they will by themselves.")


_EXPLANATION_MEANINGS = {
    "key": "The key of the row that is explained.",
    "output": "What the score is of, such as a probability.",
    "score": "The row's score.",
    "base": "The score of a typical row.",
    "factors": "The reasons, largest first. Their effects add up from the base to the score.",
    "rows": "Nearby rows and links, each with how much the score falls without it.",
    "nodes": "The rows near the example, which factors refer to by position.",
    "question": "The model's query, if it has one.",
}
_EXPLANATION_FIELDS: dict[str, Any] = {
    name: (kind, Field(description=_EXPLANATION_MEANINGS[name])) for name, kind in get_type_hints(Explanation).items()
}
ExplainAnswer: type[Answer] = create_model("ExplainAnswer", __base__=Answer, **_EXPLANATION_FIELDS)


class HealthAnswer(Answer):
    status: Literal["ok", "store down"] = Field(description="Whether the store can be reached.")


class Refusal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    error: str
    table: str | None = None
    row: int | None = Field(default=None, description="Counted from 0.")
    field: str | None = None


Message = TypeVar("Message", bound=BaseModel)

_EXPECTED = {
    "top": "a whole number of at least 1",
    "among": "a list of keys",
    "reasons": f"a whole number from 0 to {MOST_REASONS}",
    "request_id": "text",
    "key": "a key, or a list of its parts and perhaps a time",
}


def read_body(kind: type[Message], content: bytearray) -> Message:
    try:
        body = from_json(content, cache_strings="keys")
    except ValueError as error:
        raise RequestError(f"The body is not JSON: {error}.", 400) from None
    if not isinstance(body, dict):
        raise RequestError('The body should be an object, such as {"rows": {"TABLE": [{...}]}}.')
    return read_fields(kind, body)


def read_fields(kind: type[Message], fields: dict[str, Any]) -> Message:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        # A misspelt field is both unknown and missing, and the first says more.
        problem = min(error.errors(include_input=False), key=lambda problem: problem["type"] != "extra_forbidden")
    name = str(problem["loc"][0])[:80]
    if problem["type"] == "extra_forbidden":
        raise RequestError(f"The body cannot have a field {name!r}. {nearest(name, kind.model_fields)}", field=name)
    if problem["type"] == "missing":
        raise RequestError(f"The body lacks the field {name!r}.", field=name)
    raise RequestError(f"{name} should be {_EXPECTED.get(name, 'true or false')}.", field=name)
