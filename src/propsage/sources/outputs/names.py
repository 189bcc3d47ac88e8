"""Column names that a database accepts."""

import hashlib
from collections.abc import Sequence

from propsage.errors import Note

_DIGEST_CHARACTERS = 8


def _shortened(name: str, limit: int) -> str:
    """The name's start and end, around a digest of the whole. So it is the same in every run."""
    encoded = name.encode()
    digest = hashlib.sha256(encoded).hexdigest()[:_DIGEST_CHARACTERS]
    room = (limit - _DIGEST_CHARACTERS - 2) // 2
    if len(encoded) <= 2 * room:
        return f"{name}_{digest}"
    start = encoded[:room].decode(errors="ignore")
    end = encoded[-room:].decode(errors="ignore")
    return f"{start}_{digest}_{end}"


def column_names(names: Sequence[str], limit: int, place: str, notes: list[Note]) -> list[str]:
    """Names of at most `limit` bytes, which differ from each other by more than letter case."""
    accepted: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        fits = len(name.encode()) <= limit and name.lower() not in taken
        accepted[name] = name if fits else _shortened(name, limit)
        taken.add(accepted[name].lower())
    if changed := [name for name in names if accepted[name] != name]:
        example = f"such as {changed[0]!r} to {accepted[changed[0]]!r}"
        text = f"{len(changed):,} column names that are too long or too alike for the database were changed, {example}"
        notes.append(Note("coerced", place, text, len(changed)))
    return list(accepted.values())
