"""`propsage.labels`."""

from collections.abc import Sequence
from typing import Any

from propsage.api import bare_frames, queries
from propsage.api.inspecting import as_list
from propsage.api.returning import Frame, like_given, tell
from propsage.config import request_settings
from propsage.errors import Note
from propsage.query import parse


def labels(
    data: Any,
    query: str,
    *,
    as_of: Any = None,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    label_time: str | None = None,
    effort: str | None = None,
    notes: list[Note] | None = None,
) -> Frame:
    """Make the examples that `fit` would learn a query from, without fitting anything.

    Args:
        data: As for `fit`.
        query: As for `fit`.
        as_of: A time or a list of them to ask as of, instead of those that would be chosen.
        schema: As for `fit`.
        ignore: As for `fit`.
        keep: As for `fit`.
        time: As for `fit`.
        label_time: As for `fit`.
        effort: As for `fit`. More effort asks about more dates.
        notes: As for `Model.predict`.

    Returns:
        The key, `as_of` if the query has a window, and `label`, in the kind of frame that `Model.predict` gives.

    Example:
        `propsage.labels("shop/", query="PREDICT SUM(payments.amount, 0, 14, days) FOR EACH users.user_id")`
    """
    collected: list[Note] = []
    given = {"schema": schema, "ignore": ignore, "keep": keep, "time": time, "label_time": label_time}
    posed = pose(data, query, collected, as_of=as_of, effort=effort, **given)
    tell(collected, notes)
    return like_given(data, posed.labels_file())


def pose(data: Any, query: str, notes: list[Note], *, effort: str | None, **options: Any) -> queries.Posed:
    """`labels`, with all that was found out on the way. The options are its own."""
    written = parse(query)
    scale = request_settings(None, {} if effort is None else {"effort": effort}, None).effort_scale
    options |= {name: as_list(options[name]) for name in ("ignore", "keep", "time")}
    return queries.pose(
        bare_frames.for_query(data, written), written, queries.Options(**options, effort_scale=scale), notes
    )
