"""A query said back in plain words, with what its examples are like, so that a user can see at once if it is wrong."""

from dataclasses import dataclass

from propsage.query.paths import spell_path
from propsage.query.terms import Aggregate, Constant, Field, Operation, Query, Ranking, Term

_FUNCTIONS = {
    "COUNT": "the number of values of",
    "COUNT_DISTINCT": "the number of different values of",
    "SUM": "the total of",
    "AVG": "the mean of",
    "MIN": "the least",
    "MAX": "the greatest",
    "FIRST": "the first",
    "LAST": "the last",
}
_OPERATORS = {
    "=": "is",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "+": "plus",
    "-": "minus",
    "*": "times",
    "/": "divided by",
}
_TIME_OPERATORS = {"<": "is before", "<=": "is not after", ">": "is after", ">=": "is not before"}
# How tightly each binds. Comparisons come between the last two of logic and the first of arithmetic.
_STRENGTHS = {"or": 0, "and": 1, "not": 2, "+": 4, "-": 4, "*": 5, "/": 5}
_COMPARISON = 3
_LINES_AT_AN_END = 20


@dataclass(frozen=True)
class DateSummary:
    date: str
    examples: int
    mean: float | None  # the share of yes, or the mean answer; None for classes


@dataclass(frozen=True)
class Statement:
    query: str
    sentences: tuple[str, ...]
    dates: tuple[DateSummary, ...]
    total: DateSummary
    is_share: bool

    @property
    def table(self) -> list[tuple[str, str, str]]:
        """A heading, a row for each date, and the total."""
        rows = [(one.date, f"{one.examples:,}", self._spell(one.mean)) for one in (*self.dates, self.total)]
        return [("as of", "examples", "" if self.total.mean is None else "yes" if self.is_share else "mean"), *rows]

    def lines(self) -> list[str]:
        """For a terminal. Of many dates, the first and last few are shown."""
        rows = self.table
        if (more := len(self.dates) - 2 * _LINES_AT_AN_END) > 1:
            rows[1 + _LINES_AT_AN_END : -1 - _LINES_AT_AN_END] = [(f"({more:,} more)", "", "")]
        width = max(len(row[0]) for row in rows)
        return [*self.sentences, *(f"  {date:<{width}}  {count:>10}  {mean:>9}".rstrip() for date, count, mean in rows)]

    def _spell(self, mean: float | None) -> str:
        if mean is None:
            return ""
        if self.is_share:
            return f"{mean:.1%}"
        return f"{mean:.4g}" if abs(mean) < 1000 else f"{mean:,.0f}"


def say(query: Query) -> list[str]:
    """What is predicted, and then, in a sentence of its own, who is asked about."""
    target = query.target
    if query.ranking is not None and isinstance(target, Aggregate):
        question = _ranking(query.ranking, target)
    elif query.answer_unit and isinstance(target, Operation):
        question = f"{_words(target.operands[0])}, in {query.answer_unit}"
    else:
        question = f"whether {_claim(target)}" if query.answer == "boolean" else _words(target)
    sentences = [f"For each {query.key} of {query.entity}, predict {question}."]
    who = f"every {query.key} that exists by each date" if query.ahead else f"every row of {query.entity}"
    if query.condition is None:
        sentences.append(f"Ask about {who}.")
    else:
        sentences.append(f"Ask only about those for which {_claim(query.condition)}.")
    if query.hindsight is not None:
        sentences.append(
            f"Learn only from those where {_claim(query.hindsight)}. That is not known in advance, so the others are "
            "scored too, and the figures do not cover them."
        )
    return sentences


def _ranking(ranking: Ranking, rows: Aggregate) -> str:
    items = f"the {ranking.top:,} likeliest values of {ranking.items[-1].table}.{ranking.items[-1].link}"
    when = _window(rows) if rows.looks_ahead else "that it has no link to yet"
    if rows.condition is None:
        return f"{items} {when}"
    return f"{items} {when} (counting only {ranking.items[0].table} where {_claim(rows.condition)})"


def _claim(term: Term) -> str:
    return _words(term) if isinstance(term, Operation) else f"{_words(term)} is true"


def _words(term: Term) -> str:
    if isinstance(term, Constant):
        return term.words
    if isinstance(term, Field):
        return f"{term.column.table}.{term.column.column}"
    return _aggregate(term) if isinstance(term, Aggregate) else _operation(term)


def _operation(term: Operation, *, negated: bool = False) -> str:
    operator = term.operator
    inner = term.operands[0]
    if operator == "not" and isinstance(inner, Operation) and inner.operator in ("in", "is null"):
        return _operation(inner, negated=True)
    strength = _STRENGTHS.get(operator, _COMPARISON)
    parts = []
    for place, operand in enumerate(term.operands):
        words = _claim(operand) if strength < _COMPARISON else _words(operand)
        if isinstance(operand, Operation):
            own = _STRENGTHS.get(operand.operator, _COMPARISON)
            if own < max(strength, 2) or (own == strength and place):
                words = f"({words})"
        parts.append(words)
    verb = "is not" if negated else "is"
    if operator == "not":
        return f"it is not true that {parts[0]}"
    if operator == "is null":
        return f"{parts[0]} {verb} empty"
    if operator == "in":
        return f"{parts[0]} {verb} one of {', '.join(parts[1:])}"
    if any(isinstance(operand, Field) and operand.column.type == "time" for operand in term.operands):
        operator = _TIME_OPERATORS.get(operator, operator)
    return f" {_OPERATORS.get(operator, operator)} ".join(parts)


def _aggregate(term: Aggregate) -> str:
    words = f"the number of its {term.table}"
    if term.value is not None:
        value = f"({_words(term.value)})" if isinstance(term.value, Operation) else _words(term.value)
        words = f"{_FUNCTIONS[term.function]} {value}"
    asides = [f"by {spell_path(term.path)}"] if len(term.path) > 1 else []
    if term.condition is not None:
        asides.append(f"counting only {term.table} where {_claim(term.condition)}")
    return f"{words} {_window(term)}" + (f" ({'; '.join(asides)})" if asides else "")


def _window(term: Aggregate) -> str:
    def length(count: int) -> str:
        return f"{abs(count):,} {term.unit.removesuffix('s') if abs(count) == 1 else term.unit}"

    def moment(count: int) -> str:
        return f"{length(count)} {'ahead' if count > 0 else 'ago'}"

    if term.start is None:
        return "so far" if term.end == 0 else f"up to {moment(term.end)}"
    if term.start == 0:
        return f"in the next {length(term.end)}"
    return f"in the last {length(term.start)}" if term.end == 0 else f"from {moment(term.start)} to {moment(term.end)}"
