"""What the names of tables and columns suggest. No name decides alone: the values must agree.

Names are compared without case or punctuation, so CUSTOMERID, CustomerId and customer_id mean the same.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from propsage.tables import match_name, squash

_cached = lru_cache(maxsize=2**16)


def _split(words: str) -> tuple[str, ...]:
    return tuple(words.split())


def any_of(words: str) -> str:
    """A pattern that matches any of some patterns, which are separated by spaces."""
    return f"(?:{'|'.join(_split(words))})"


_ID_SUFFIX = re.compile(any_of("uuid guid id key fk pk") + "$")
_CODE_SUFFIX = re.compile(any_of("code number num no nr ref") + "$")
_NOT_AN_ID = re.compile(
    any_of("""paid valid grid liquid hybrid fluid solid rapid humid lipid acid android covid void turkey monkey hockey
    jockey whiskey thyroid steroid opioid morbid rigid madrid
    ^bid ^mid ^aid ^kid ^lid maxbid minbid winningbid highestbid openingbid""")
    + "$"
)
_TABLE_AFFIX = re.compile(r"^(?:tbl|dim|fact|fct|stg|raw|t)[_ -]|[_ -](?:dataset|data|table|export|dim|tbl)$", re.I)

# Things that rows share, and that are worth a node each even when they have no table.
_SHARED = re.compile(
    r"(?P<email>email)(?:address|hash)?$|(?P<phone>phone|mobile|msisdn)(?:number|num|no|hash)?$|(?P<iban>iban)$"
    r"|(?P<ip>^(?:client|remote|src|dst|source|dest|user|login|signup|last)?ip(?:v[46])?$|(?<![hz])ipaddr(?:ess)?$)"
    r"|(?P<card>card|^cc)(?:number|num|no|hash|token|fingerprint)$|(?P<account>account|acct)(?:number|num|no)$"
    r"|(?P<device>device(?:hash|fingerprint|token)|^fingerprint|^imei)$|(?P<wallet>wallet)(?:address)?$"
)
_ACTORS = _split("user customer client merchant device card account seller buyer shop session cookie")

_EVENTS = _split("order payment transaction transfer event login visit click purchase review rating sale message")

# The two ends of a transfer, a message or an edge.
_STARTS = _split("sender payer source src from follower caller origin orig")
_ENDS = _split("receiver recipient payee beneficiary target dst destination dest to followee followed callee")
_END = any_of(" ".join(_STARTS + _ENDS))

_ROW_NUMBERS = _split("row record rec index idx serial seq sr sno object unique rank position line")

_MEASURE = frozenset(
    _split("""age amount amt count cnt qty quantity price cost total sum score rating rank position points weight
    height width length size duration distance year years month day days hour hours minutes seconds number num level
    balance salary income value rate percent pct stars votes views clicks units stock lat lon lng n""")
)
_SEQUENCE = re.compile(any_of("line item seq sequence number num no nr index idx position version") + "$")
_CODED = re.compile(any_of("type code zip postal category class status kind group genre mcc sku") + "$")


@_cached
def words(name: str) -> tuple[str, ...]:
    """A name's words, in lower case.

    >>> words("supportRepID2")
    ('support', 'rep', 'id', '2')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\D)(?=\d)", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold())) or (name,)


def singular(word: str) -> str:
    """Enough of a singular for a word and its plural to compare equal.

    >>> singular("categories") == singular("category"), singular("statuses") == singular("status")
    (True, True)
    """
    word = re.sub(r"people$", "person", word)
    if word.endswith(("ies", "ie")):
        return re.sub(r"(?<=...)ies?$", "y", word)
    return re.sub(r"(?<=..)[es]+$", "", word)


def plural(word: str) -> str:
    """The regular English plural."""
    if word.endswith(("s", "x", "ch", "sh")):
        return word + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"


def unused_table(name: str, tables: Collection[str]) -> str:
    """A name for a table that is made from values, which none of `tables` has.

    >>> unused_table("devices", ["Devices"]), unused_table("cards", ["Devices"])
    ('devices_values', 'cards')
    """
    while match_name(name, tables) is not None:
        name += "_values"
    return name


def _unnumbered(name: str) -> str:
    return squash(name).rstrip("0123456789") or squash(name)


def is_numbered(name: str) -> bool:
    """Whether a name ends in a number, as those of a series of columns do."""
    return squash(name)[-1:].isdigit()


@_cached
def is_id(name: str) -> bool:
    """Whether a name says that the column holds ids.

    >>> [is_id(name) for name in ("userId", "USERID", "id_user", "grid", "amount_paid")]
    [True, True, True, False, False]
    """
    bare = _unnumbered(name)
    if bare == "id":
        return not re.search(r"\d\d", name)  # id1 and id2 are the ends of an edge, and id_01 is a feature
    return "id" in (words(name)[0], words(name)[-1]) or bool(_ID_SUFFIX.search(bare) and not _NOT_AN_ID.search(bare))


@_cached
def numbered_stem(name: str) -> str:
    """What a column identifies: its name without id or code.

    >>> numbered_stem("atom1_id"), numbered_stem("id_user")
    ('atom1', 'user')
    """
    if len(words(name)) > 1 and words(name)[0] == "id":
        return "".join(words(name)[1:])
    bare = _unnumbered(re.sub(r"^[A-Za-z]_(?=\w{5})", "", name))  # some schemas mark each column with its table
    return (_ID_SUFFIX if is_id(name) else _CODE_SUFFIX).sub("", bare)


def stem(name: str) -> str:
    """`numbered_stem` without a trailing number.

    >>> stem("atom1_id"), stem("country_code"), stem("id")
    ('atom', 'country', '')
    """
    return numbered_stem(name).rstrip("0123456789")


def is_id_or_code(name: str) -> bool:
    """Whether a name ends in id, or in a word such as code or number."""
    return is_id(name) or bool(_CODE_SUFFIX.search(_unnumbered(name)))


def item_name(name: str) -> str:
    """What one item of a list would be called.

    >>> item_name("productIds"), item_name("tag_id_list"), item_name("categories")
    ('product_id', 'tag_id', 'category')
    """
    parts = [word for word in words(name) if word not in ("list", "array", "arr", "json", "csv")] or [name]
    if parts[-1] == "s" and len(parts) > 1:  # IDs
        parts.pop()
    joined = re.sub(r"^ids_", "id_", "_".join(parts).replace("_i_ds", "_ids"))
    return re.sub(r"(?<![su])s$", "", re.sub(r"ies$", "y", joined))


@_cached
def noun(table: str) -> str:
    """What one row of a table is.

    >>> noun("risk.dim_Users")
    'user'
    """
    return singular("".join(table_words(table)))


@_cached
def table_words(table: str) -> tuple[str, ...]:
    """The words of a table's name, without its schema or an affix such as `dim_`."""
    return words(_TABLE_AFFIX.sub("", table.rpartition(".")[2] or table))


def shared_thing(column: str) -> str | None:
    """The thing that a column such as card_number or billing_email identifies."""
    if match := _SHARED.search(squash(column)):
        return match.lastgroup
    return "ip" if words(column)[-1] == "ip" else None


def acts_in(column: str, table: str) -> bool:
    """Whether a column says who made each of a table's events. It may be unique so far, but it is not the key."""
    return stem(column) in _ACTORS and noun(table).endswith(tuple(map(singular, _EVENTS)))


def is_actor(column: str) -> bool:
    """Whether a name is that of someone or something that makes events, such as `customer`."""
    return squash(column) in _ACTORS


class PairEnd(NamedTuple):
    """One end of a transfer, a message or an edge."""

    is_start: bool
    rest: str  # what is left of the column's name


@_cached
def pair_end(column: str) -> PairEnd | None:
    """Which end of a pair a column is, if it is one.

    >>> tuple(pair_end("from_account_id")), tuple(pair_end("receiver_id"))
    ((True, 'account'), (False, ''))
    """
    for pattern in (rf"(?P<end>{_END})(?P<rest>.*)", rf"(?P<rest>.+?)(?P<end>{_END})"):
        match = re.fullmatch(pattern, stem(column))
        if match and (match["end"] in words(column) or match["rest"] in ("", "name", "node", *_ACTORS)):
            return PairEnd(match["end"] in _STARTS, match["rest"])
    return None


def says_nothing(column: str) -> bool:
    """Whether unrelated tables are apt to share this name, as they do `row_id`, `code` and `A1`."""
    return not stem(column) or stem(column) in _ROW_NUMBERS or (is_numbered(column) and not is_id(column))


def is_measure(column: str) -> bool:
    """Whether a name says that the column measures or counts something."""
    return not is_id(column) and (squash(column) in _MEASURE or not _MEASURE.isdisjoint(words(column)))


def is_label(column: str) -> bool:
    return squash(column) in ("label", "target", "y")


def is_coded(column: str) -> bool:
    """Whether a name says that the column holds codes for a few classes."""
    return bool(_CODED.search(squash(column)))


def is_row_number(column: str) -> bool:
    """The index that pandas and R write with a table. It starts again in every file."""
    return squash(column) in ("column1", "unnamed0", "level0")


def is_sequence(column: str) -> bool:
    """A row's number within its parent, such as line_no."""
    return bool(_SEQUENCE.search(squash(column)))
