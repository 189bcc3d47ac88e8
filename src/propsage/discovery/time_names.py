"""What a column's name suggests about the times in it. Names only break ties that the values leave."""

import re
from enum import IntEnum

from propsage.discovery.names import any_of, is_actor, noun, words
from propsage.tables import squash

_BIRTH = re.compile(any_of("birth born ^dob dob$ bday geburt naissance nacimiento nascimento nascita geboorte"))
_PLAN = re.compile(
    any_of("""due required expir deadline until promised expected estimated planned ^next renew maturity
    f(?:a|ä|ae)llig venc [eé]ch[eé]ance scadenza prazo previst verval""")
)
_UPDATE = re.compile(
    any_of("^update updated modif changed edited refresh modstamp (?:ä|ae)nder actualiz atualiz aktualis miseajour")
)
_LATEST = re.compile(any_of("^last latest mostrecent letzte derni[eè]r [uú]ltim"))
_LOAD = re.compile(
    any_of("ingest load(?:ed|date|time|ts|dt) sync insert import extracted emitted received recorded ^etl")
)
_ENDING = re.compile(
    any_of("""death known label resolved resolution decided ^end end$ enddate endtime endedat closed deleted cancel
    terminat churn validto ^todate""")
)
_AFTERWARDS = re.compile(
    any_of("shipped shipdate deliver arriv returned refund complet finish approved dropoff settled paid")
)
_BEGINNING = re.compile(any_of("signup signedup regist join hire opened since first founded"))
_EVENT = re.compile(any_of("^date$ ^time$ ^datetime$ ^ts$ ^at$ ^when$ creat event occur timestamp"))
_COUNTER = re.compile(
    any_of(
        "^t ^ts ^time ^step ^tick ^period ^day ^week timestamp timestep epoch unixtime eventtime createdat createdutc"
    )
    + "$"
)
_TIME_WORD = re.compile(
    any_of("""ts dt at on utc day week month period epoch unix created updated when ym yyyymm yymmdd fecha data mes
    mois monat jour tag semana woche""")
)
_CALENDAR_PARTS = {
    "year": any_of("year yr fy jahr a[nñ]o anio anno ann[eé]e jaar"),
    "month": any_of("month mo monat m[eê]s mese mois maand"),
    "day": any_of("day tag d[ií]a giorno jour dag"),
}
_CALENDARS = ("fiscal", "calendar", "report", "snapshot", "period")
_OUTCOME = re.compile(any_of("status state$ outcome verdict result resolution decision disposition reason"))


class Role(IntEnum):
    """What a date is to its row, from the likeliest to be the row's time to the least."""

    OWN = 0  # order_date in orders
    EVENT = 1  # created_at
    UNKNOWN = 2
    BEGINNING = 3  # signed_up
    AFTERWARDS = 4  # shipped_at
    LOAD = 5  # ingested_at
    UPDATE = 6  # updated_at
    ENDING = 7  # closed_at
    LATEST = 8  # last_login
    PLAN = 9  # due_date
    BIRTH = 10


_ROLES = (
    (_BIRTH, Role.BIRTH),
    (_UPDATE, Role.UPDATE),
    (_PLAN, Role.PLAN),
    (_LOAD, Role.LOAD),
    (_LATEST, Role.LATEST),
    (_ENDING, Role.ENDING),
    (_AFTERWARDS, Role.AFTERWARDS),
)


def role(column: str, table: str) -> Role:
    """Guess a date's role from its name.

    >>> [role(name, "orders").name for name in ("OrderDate", "order_updated_at", "user_created_at", "c3")]
    ['OWN', 'UPDATE', 'BEGINNING', 'UNKNOWN']
    """
    name = squash(column)
    own = len(noun(table)) > 2 and name.startswith(noun(table)[:5])
    rest = name.removeprefix(noun(table)) if own else name
    for pattern, named_role in _ROLES:
        if pattern.search(rest):
            return named_role
    if own:
        return Role.OWN
    if _BEGINNING.search(name) or (is_actor(words(column)[0]) and "creat" in name):
        return Role.BEGINNING
    return Role.EVENT if _EVENT.search(name) else Role.UNKNOWN


def says_creation(column: str) -> bool:
    return "creat" in squash(column) or bool(_BEGINNING.search(squash(column)))


def mentions_time(column: str) -> bool:
    compound = re.search(any_of("(?<!up)(?<!candi)date time datum zeit ^dob$"), squash(column))
    return bool(compound) or any(_TIME_WORD.fullmatch(word) for word in words(column))


def is_counter(column: str) -> bool:
    """Whether plain numbers under this name would count time, as `step` does."""
    return bool(_COUNTER.search(squash(column))) or words(column)[-1] in ("dt", "ts", "at", "step")


def calendar_part(column: str) -> tuple[str, str] | None:
    """For a column that is named as one part of a date: what the date is of, and which part.

    >>> calendar_part("Year"), calendar_part("order_month")
    (('', 'year'), ('order', 'month'))
    """
    *subject, last = words(column)
    for part, pattern in _CALENDAR_PARTS.items():
        if re.fullmatch(pattern, last):
            return "".join(word for word in subject if word not in _CALENDARS), part
    return None


def is_outcome(column: str) -> bool:
    return bool(_OUTCOME.search(squash(column)))


def is_deletion_flag(column: str) -> bool:
    return "deleted" in squash(column)


def ends_a_period(column: str) -> bool:
    return bool(re.search(any_of("period window week month bucket interval") + any_of("end to"), squash(column)))
