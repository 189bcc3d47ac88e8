"""The user's own names and values, made safe to show."""


def printable(text: str, limit: int | None = None) -> str:
    """Text of at most `limit` letters. Control characters could move the cursor, so they become spaces.

    >>> printable("one\\ttwo"), printable("abcdef", limit=4)
    ('one two', 'abc…')
    """
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return shown if limit is None or len(shown) <= limit else shown[: limit - 1] + "…"
