"""Keys that a database holds equal though they are spelt differently."""

from string import ascii_lowercase, ascii_uppercase

import polars as pl

from propsage.schema import Collation

# In other scripts a mark makes another letter, such as й from и, and collations keep the two apart.
_ACCENTED_LETTER = r"([\p{Latin}\p{Greek}])\p{Mn}+"


def collated(keys: pl.Series, collation: Collation) -> pl.Series:
    """Keys from `as_keys`, in one spelling for all that are equal under the collation of the table that they name.

    >>> keys = pl.Series(["JOSÉ"])
    >>> [collated(keys, name).item() for name in ("exact", "any ascii case", "any case", "any case or accent")]
    ['JOSÉ', 'josÉ', 'josé', 'jose']
    """
    match collation:
        case "exact":
            return keys
        case "any ascii case":
            return keys.str.replace_many(list(ascii_uppercase), list(ascii_lowercase))
        case "any case":
            return keys.str.to_lowercase()
        case "any case or accent":
            return keys.str.to_lowercase().str.normalize("NFD").str.replace_all(_ACCENTED_LETTER, "$1")
