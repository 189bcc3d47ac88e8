"""What the names of tables and columns suggest. No name decides alone: the values must agree.

Names are compared without case or punctuation, so CUSTOMERID, CustomerId and customer_id mean the same.
"""

import re
from enum import IntEnum
from functools import lru_cache

from propsage.tables import squash

_cached = lru_cache(maxsize=2**16)


def _list(words: str) -> tuple[str, ...]:
    return tuple(words.split())


def any_of(words: str) -> str:
    """A pattern that matches any of some patterns, which are separated by spaces."""
    return f"(?:{'|'.join(_list(words))})"


_ID_SUFFIX = re.compile(any_of("uuid guid id key fk pk") + "$")
_CODE_SUFFIX = re.compile(any_of("code number num no nr ref") + "$")
_NOT_AN_ID = re.compile(
    any_of("""paid valid grid liquid hybrid fluid solid rapid humid lipid acid android covid void turkey monkey hockey
    jockey ^bid ^mid ^aid ^kid ^lid maxbid minbid winningbid highestbid openingbid""")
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
_ACTORS = _list("user customer client merchant device card account seller buyer shop session cookie")

_EVENTS = _list("order payment transaction transfer event login visit click purchase review rating sale message")

# The two ends of a transfer, a message or an edge.
_STARTS = _list("sender payer source src from follower caller origin orig")
_ENDS = _list("receiver recipient payee beneficiary target dst destination dest to followee followed callee")
_END = any_of(" ".join(_STARTS + _ENDS))

_PEOPLE = _list("user customer account member person client employee staff")
_STAFF = _list("employee staff agent user person")
_OWN_TABLE = re.compile(
    any_of("parent reportsto manager mgr supervisor boss previous prev replyto referredby referrer") + "$"
)
_STAFF_ROLE = re.compile(
    any_of("rep manager mgr agent supervisor approver approvedby assignee assignedto salesperson") + "$"
)
_PEOPLE_ROLE = re.compile(
    any_of("""buyer seller owner author friend referrer referredby createdby updatedby creator reviewer host guest
    winner loser""")
    + "$"
)

_MEASURE = frozenset(
    _list("""age amount amt count cnt qty quantity price cost total sum score rating rank position points weight
    height width length size duration distance year years month day days hour hours minutes seconds number num level
    balance salary income value rate percent pct stars votes views clicks units stock lat lon lng n""")
)
_CODED = re.compile(any_of("type code zip postal category class status kind group genre mcc sku") + "$")


class Affinity(IntEnum):
    """How strongly a column's name points at a table."""

    NONE = 0
    ROLE = 1  # sender_id and users
    PARTIAL = 2  # custID and customers; cited_paper_id and paper
    EXACT = 3  # user_id and users


@_cached
def words(name: str) -> tuple[str, ...]:
    """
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
    return (
        re.sub(r"(?<=...)(?:ies|ie|y)$", "y", word)
        if word.endswith(("ies", "ie"))
        else re.sub(r"(?<=..)[es]+$", "", word)
    )


def plural(word: str) -> str:
    if word.endswith(("s", "x", "ch", "sh")):
        return word + "es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"


def _unnumbered(name: str) -> str:
    return squash(name).rstrip("0123456789") or squash(name)


@_cached
def is_id(name: str) -> bool:
    """
    >>> [is_id(name) for name in ("userId", "USERID", "id_user", "grid", "amount_paid")]
    [True, True, True, False, False]
    """
    bare = _unnumbered(name)
    if bare == "id":
        return not re.search(r"\d\d", name)  # id1 and id2 are the ends of an edge, and id_01 is a feature
    return "id" in (words(name)[0], words(name)[-1]) or bool(_ID_SUFFIX.search(bare) and not _NOT_AN_ID.search(bare))


@_cached
def stem(name: str) -> str:
    """What a column identifies: its name without id, code or a trailing number.

    >>> stem("atom1_id"), stem("country_code"), stem("id")
    ('atom', 'country', '')
    """
    if len(words(name)) > 1 and words(name)[0] == "id":
        return "".join(words(name)[1:]).rstrip("0123456789")
    bare = _unnumbered(re.sub(r"^[A-Za-z]_(?=\w{5})", "", name))  # some schemas mark each column with its table
    return (_ID_SUFFIX if is_id(name) else _CODE_SUFFIX).sub("", bare).rstrip("0123456789")


@_cached
def _root(name: str) -> str:
    return singular(stem(name))


@_cached
def noun(table: str) -> str:
    """What one row of a table is.

    >>> noun("risk.dim_Users")
    'user'
    """
    return singular(squash(_TABLE_AFFIX.sub("", table.rpartition(".")[2] or table)))


def _abbreviates(short: str, word: str) -> bool:
    """cust for customer, and txn or acct, which keep only some of the consonants."""
    if len(short) < 3 or short[0] != word[0]:
        return False
    letters = iter(word)
    skeleton = not re.search("[aeiou]", short[1:]) and all(letter in letters for letter in short)
    return word.startswith(short) or skeleton or (short == "txn" and word.startswith("transaction"))


def _role_tables(column: str) -> tuple[str, ...]:
    if _STAFF_ROLE.search(stem(column)):
        return _STAFF
    return _PEOPLE if _PEOPLE_ROLE.search(stem(column)) or stem(column) in _STARTS + _ENDS else ()


def role_rank(column: str, own_table: str, table: str) -> int | None:
    """Where a table comes among those that a role such as `manager` may be played by; lower is likelier."""
    if table == own_table and _OWN_TABLE.search(stem(column)) and not (_role_tables(column) and not _is_people(table)):
        return 0
    ranks = [rank for rank, word in enumerate(_role_tables(column), 1) if noun(table).endswith(singular(word))]
    return min(ranks, default=None)


def _is_people(table: str) -> bool:
    return noun(table).endswith(tuple(singular(word) for word in _PEOPLE + _STAFF))


def names_table(column: str, table: str) -> Affinity:
    """How well a column's name matches a table's."""
    root = _root(column)
    thing = noun(table)
    if not root or not thing:
        return Affinity.NONE
    if root == thing:
        return Affinity.EXACT
    qualified = (len(thing) > 2 and root.endswith(thing)) or (len(root) > 2 and thing.endswith(root))
    if qualified or (stem(column) != squash(column) and _abbreviates(root, thing)):
        return Affinity.PARTIAL
    return Affinity.NONE


def affinity(column: str, table: str, key: str) -> Affinity:
    """How well a column's name matches a table's, or that of the table's key."""
    by_table = names_table(column, table)
    if by_table == Affinity.EXACT or not _root(key):
        return by_table
    if _root(column) == _root(key) and (is_id(column) == is_id(key)):
        return Affinity.EXACT
    if len(_root(key)) > 2 and is_id(key) and is_id(column) and _root(column).endswith(_root(key)):
        return Affinity.PARTIAL
    return by_table


def hints_at(column: str, table: str) -> bool:
    """A preposition after the start of a table's name, as in ShipVia for Shippers."""
    verb = re.sub(r"(?:via|by|to|from|with)$", "", stem(column))
    return verb != stem(column) and len(verb) > 3 and noun(table).startswith(verb[:4])


def shared_thing(column: str) -> str | None:
    """The thing that a column such as card_number or billing_email identifies."""
    if match := _SHARED.search(squash(column)):
        return match.lastgroup
    return "ip" if words(column)[-1] == "ip" else None


def acts_in(column: str, table: str) -> bool:
    """Whether a column says who made each of a table's events. It may be unique so far, but it is not the key."""
    return stem(column) in _ACTORS and noun(table).endswith(tuple(map(singular, _EVENTS)))


def is_actor(column: str) -> bool:
    return squash(column) in _ACTORS


@_cached
def pair_end(column: str) -> tuple[bool, str] | None:
    """For one end of a pair: whether it is the start, and what is left of the name.

    >>> pair_end("from_account_id"), pair_end("receiver_id")
    ((True, 'account'), (False, ''))
    """
    bare = stem(column)
    for pattern in (rf"(?P<end>{_END})(?P<rest>.*)", rf"(?P<rest>.+?)(?P<end>{_END})"):
        match = re.fullmatch(pattern, bare)
        if match and (match["end"] in words(column) or match["rest"] in ("", "name", "node", *_ACTORS)):
            return match["end"] in _STARTS, match["rest"]
    return None


def is_measure(column: str) -> bool:
    return not is_id(column) and (squash(column) in _MEASURE or not _MEASURE.isdisjoint(words(column)))


def is_label(column: str) -> bool:
    return squash(column) in ("label", "target", "y")


def is_coded(column: str) -> bool:
    return bool(_CODED.search(squash(column)))


def is_row_number(column: str) -> bool:
    """The index that pandas and R write with a table. It starts again in every file."""
    return squash(column) in ("column1", "unnamed0", "level0")


def is_sequence(column: str) -> bool:
    """A row's number within its parent, such as line_no."""
    return bool(
        re.search(any_of("line item seq sequence number num no nr index idx position version") + "$", squash(column))
    )
