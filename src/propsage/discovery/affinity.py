"""How strongly a column's name points at a table, and an index that finds the tables worth comparing it with."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum

from propsage.discovery.names import (
    any_of,
    is_id,
    is_id_or_code,
    is_numbered,
    noun,
    numbered_stem,
    pair_end,
    says_nothing,
    singular,
    stem,
    table_words,
    words,
)

# The tables that can play a role, likeliest first.
_PEOPLE = ("user", "customer", "account", "member", "person", "client", "employee", "staff")
_STAFF = ("employee", "staff", "agent", "user", "person")
_ANYONE = tuple(map(singular, _PEOPLE + _STAFF))

_OWN_TABLE_ROLE = re.compile(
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
_VERB_PHRASE = re.compile(r"(?P<verb>.{4,})(?:via|by|to|from|with)")
_VERB_RANK = len(_PEOPLE) + 1
_SHORTEST = 3  # letters; a shorter part of a name is shared by chance


class Affinity(IntEnum):
    """How strongly a column's name points at a table."""

    NONE = 0
    ROLE = 1  # sender_id and users
    PARTIAL = 2  # custID and customers; cited_paper_id and paper
    EXACT = 3  # user_id and users


def _root(name: str) -> str:
    return singular(stem(name))


def _ends_in(name: str, parts: tuple[str, ...], ending: str) -> bool:
    """Whether a name ends in a word, as `cited_paper` does in `paper` and `border_id` does not in `order`."""
    if len(ending) < _SHORTEST or not name.endswith(ending):
        return False
    whole = "".join(parts)
    start = whole.rfind(ending[:-1])  # the last letter may be the singular's own
    return len(parts) == 1 or any(len("".join(parts[:count])) == start for count in range(len(parts)))


def _abbreviates(short: str, table: str) -> bool:
    """cust for customer, and txn or acct, which keep only some of the consonants."""
    word = noun(table)
    if len(short) < _SHORTEST or short[0] != word[0] or short == singular(table_words(table)[0]):
        return False
    if word.startswith(short):
        return len(word) > len(short) + 1
    letters = iter(word)
    keeps_consonants = not re.search("[aeiou]", short[1:]) and all(letter in letters for letter in short)
    return keeps_consonants or (short == "txn" and word.startswith("transaction"))


def names_table(column: str, table: str) -> Affinity:
    """How well a column's name matches a table's.

    >>> [names_table(name, "orders").name for name in ("OrderID", "first_order_id", "border_id")]
    ['EXACT', 'PARTIAL', 'NONE']
    """
    root = _root(column)
    thing = noun(table)
    if not root or not thing or (len(root) == 1 and is_numbered(column)):
        return Affinity.NONE
    if thing in (root, numbered_stem(column)):
        return Affinity.EXACT
    # A name in one piece may be two words run together only if it is an id, as CITEDPAPERID is.
    qualifies = _ends_in(root, words(column), thing) and (len(words(column)) > 1 or is_id_or_code(column))
    is_qualified = _ends_in(thing, table_words(table), root) and (len(table_words(table)) > 1 or table.isupper())
    if qualifies or is_qualified or (is_id_or_code(column) and _abbreviates(root, table)):
        return Affinity.PARTIAL
    return Affinity.NONE


def _names_key(column: str, key: str) -> Affinity:
    if says_nothing(key) or is_id(column) != is_id(key):
        return Affinity.NONE
    if numbered_stem(key) != stem(key):  # t1_id is not t2_id
        return Affinity.EXACT if numbered_stem(column) == numbered_stem(key) else Affinity.NONE
    if _root(column) == _root(key):
        return Affinity.EXACT
    return Affinity.PARTIAL if is_id(key) and _ends_in(_root(column), words(column), _root(key)) else Affinity.NONE


def affinity(column: str, table: str, key: str) -> Affinity:
    """How well a column's name matches a table's, or that of the table's key."""
    return max(names_table(column, table), _names_key(column, key))


def is_verb_phrase(column: str) -> bool:
    """Whether a name is like `referred_by` or `ShipVia`, which can hardly be that of a quantity."""
    return bool(_VERB_PHRASE.fullmatch(stem(column)))


def _players(column: str) -> tuple[str, ...]:
    if _STAFF_ROLE.search(stem(column)):
        return _STAFF
    end = pair_end(column)
    return _PEOPLE if _PEOPLE_ROLE.search(stem(column)) or (end and not end.rest) else ()


def role_rank(column: str, own_table: str, table: str) -> int | None:
    """Where a table comes among those that can play a role such as `manager` or `supplied_by`; lower is likelier."""
    players = _players(column)
    if table == own_table and _OWN_TABLE_ROLE.search(stem(column)) and (not players or noun(table).endswith(_ANYONE)):
        return 0
    for rank, word in enumerate(players, 1):
        if noun(table).endswith(singular(word)):
            return rank
    phrase = _VERB_PHRASE.fullmatch(stem(column))
    return _VERB_RANK if phrase and noun(table).startswith(phrase["verb"][:4]) else None


class NameIndex:
    """Tables with their keys' names. A look-up gives the positions of those that may match, without trying them all."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self.entries = list(entries)
        self._positions: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position, (table, key) in enumerate(self.entries):
            thing = noun(table)
            tokens = {("whole", thing), ("end", thing[-_SHORTEST:]), ("start", thing[:1]), ("table", table)}
            if key and not says_nothing(key):
                tokens |= {("whole", singular(numbered_stem(key))), ("end", _root(key)[-_SHORTEST:])}
            if thing.endswith(_ANYONE):
                tokens.add(("people", ""))
            for token in tokens:
                self._positions[token].append(position)

    def exact(self, column: str) -> list[int]:
        """Includes every entry with which the name has an EXACT affinity."""
        return self._look_up([("whole", _root(column)), ("whole", singular(numbered_stem(column)))])

    def similar(self, column: str, own_table: str = "") -> list[int]:
        """Includes every entry with which the name has any affinity, or which can play its role."""
        tokens = [("end", _root(column)[-_SHORTEST:]), ("table", own_table)]
        if is_id_or_code(column) or is_verb_phrase(column):
            tokens.append(("start", stem(column)[:1]))
        if _players(column):
            tokens.append(("people", ""))
        return sorted({*self.exact(column), *self._look_up(tokens)})

    def names_another(self, column: str, own_table: str) -> bool:
        """Whether a column is named after another table more than after its own."""
        own = names_table(column, own_table)
        if own == Affinity.EXACT:
            return False
        least = own if is_id(column) else Affinity.NONE
        tables = (self.entries[position][0] for position in self.similar(column))
        return any(table != own_table and names_table(column, table) > least for table in tables)

    def _look_up(self, tokens: Iterable[tuple[str, str]]) -> list[int]:
        return sorted({position for token in tokens for position in self._positions.get(token, ())})
