"""How a table of this package's own results is told from data."""

import re
from collections.abc import Collection

COMMENT = "Written by propsage, and never read as data"  # on each table of results that is made in a database
RESULTS = "tables of a model's results, which are not data"  # as a note gives the reason
MODEL_ID = "model_id"  # the columns that appended scores gain
SCORED_AT = "scored_at"

_ANSWER = re.compile(rf"prediction|probability.*|median|low|high|rank|score|(reason|effect)_\d+|{MODEL_ID}|{SCORED_AT}")
_MOST_NAMING_COLUMNS = 4  # a key, and perhaps a time


def has_columns_of_scores(columns: Collection[str]) -> bool:
    """Whether a file, or a table that someone else made, holds appended scores or scores with reasons, and no more.

    >>> has_columns_of_scores(["sale_id", "prediction", "probability", "model_id", "scored_at"])
    True
    """
    names = {name.lower() for name in columns}
    is_ours = {"prediction", MODEL_ID, SCORED_AT} <= names or {"prediction", "reason_1", "effect_1"} <= names
    return is_ours and sum(not _ANSWER.fullmatch(name) for name in names) <= _MOST_NAMING_COLUMNS
