"""From a query's text to its syntax tree. This is the only module that needs Lark."""

from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args
from lark.tree import Meta

from propsage.errors import SettingError, argument, nearest
from propsage.query.syntax import (
    Call,
    Expression,
    Literal,
    Name,
    Operator,
    QueryError,
    Span,
    Word,
    Written,
    lists_items,
)
from propsage.query.times import UNITS

_GRAMMAR = r"""
start: _PREDICT either [ranking] _FOR _EACH name [_WHERE either] _SEMICOLON?
ranking: RANK _TOP NUMBER

?either: both | both (_OR both)+ -> any_of
?both: negation | negation (_AND negation)+ -> all_of
?negation: test | _NOT negation -> opposite
?test: sum
     | sum COMPARISON sum -> binary
     | sum [negated] _IN _OPEN sum (_COMMA sum)* _CLOSE -> among
     | sum [negated] _BETWEEN sum _AND sum -> between
     | sum _IS [negated] NULL -> is_null
negated: _NOT
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product (STAR | SLASH) signed -> binary
?signed: atom | MINUS signed -> minus
?atom: NUMBER [UNIT] -> number
     | TEXT -> text
     | BOOLEAN -> boolean
     | NULL -> null
     | name -> name_or_text
     | NAME _OPEN either [_WHERE either] [_COMMA bound _COMMA bound [_COMMA NAME]] _CLOSE -> call
     | _OPEN either _CLOSE
name: (NAME | QUOTED) (_DOT (NAME | QUOTED | STAR))*
bound: [MINUS] (NUMBER | NAME)

COMPARISON: "<=" | ">=" | "<>" | "!=" | "==" | "=" | "<" | ">"
NUMBER: /[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?/
TEXT: /'([^']|'')*'/
QUOTED: /"([^"]|"")*"/ | /`([^`]|``)*`/
NAME: /[^\W\d]\w*/
BOOLEAN.2: /(true|false)\b/i
%ignore /\s+/
%ignore /--[^\n]*/
"""
_KEYWORDS = "_PREDICT _FOR _EACH _WHERE RANK _TOP _OR _AND _NOT _IN _BETWEEN _IS NULL".split()  # noqa: SIM905
_SIGNS = {"_OPEN": "(", "_CLOSE": ")", "_COMMA": ",", "_DOT": ".", "_SEMICOLON": ";"}
_ARITHMETIC = {"PLUS": "+", "MINUS": "-", "STAR": "*", "SLASH": "/"}
_SPELLINGS = {"<>": "!=", "==": "="}
_DEEPEST = 40
_LONGEST = 100_000
_MOST_RANKED = 1000
_EXAMPLE = "PREDICT COUNT(orders.*, 0, 30, days) = 0 FOR EACH customers.customer_id"


def parse(text: object) -> Written:
    """Read a query. Nothing in it is looked up or run."""
    if not isinstance(text, str) or not text.strip() or len(text) > _LONGEST:
        raise SettingError(f"{argument('query')} takes text of up to {_LONGEST:,} characters, such as: {_EXAMPLE}")
    try:
        tree = _parser().parse(text)
    except UnexpectedCharacters as error:
        start = error.pos_in_stream or 0
        problem = "This quote is never closed." if text[start] in "'\"`" else f"{text[start]!r} has no meaning here."
        raise QueryError(problem, text, Span(start, start + 1)) from None
    except UnexpectedToken as error:
        raise _unexpected(error, text) from None
    level = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in getattr(node, "children", ()) if child is not None]
    if level:
        raise QueryError(f"The query is nested more than {_DEEPEST} deep.", text, Span(0, len(text)))
    target, top, entity, condition = _Builder().transform(tree).children
    if lists_items(target) and top is None:
        raise QueryError("Say how many to rank after this, as in RANK TOP 10.", text, target.span)
    if top is not None and not lists_items(target):
        raise QueryError("RANK TOP needs a LIST_DISTINCT(...) here, with nothing around it.", text, target.span)
    if top is not None and not (top.text.isdigit() and len(top.text) < 10 and 1 <= int(top.text) <= _MOST_RANKED):
        raise QueryError(f"RANK TOP takes a whole number from 1 to {_MOST_RANKED:,}.", text, top.span)
    return Written(text, target, entity, condition, top)


@cache
def _parser() -> Lark:
    terminals = [rf"{name}.2: /{name.strip('_')}\b/i" for name in _KEYWORDS]
    terminals += [f'{name}: "{sign}"' for name, sign in (_SIGNS | _ARITHMETIC).items()]
    terminals.append(rf"UNIT.2: /({'|'.join(f'{unit}?' for unit in UNITS)})\b/i")
    return Lark(_GRAMMAR + "\n".join(terminals), parser="lalr", propagate_positions=True)


def _unexpected(error: UnexpectedToken, text: str) -> QueryError:
    accepted = error.accepts or error.expected
    keywords = [name.strip("_") for name in _KEYWORDS if name in accepted]
    if "NAME" in accepted:
        wanted = ["a value or a column" if "TEXT" in accepted else "a number" if "NUMBER" in accepted else "a name"]
    else:
        wanted = [repr(_SIGNS[name]) for name in ("_CLOSE", "_COMMA", "_OPEN") if name in accepted]
        wanted += ["FOR EACH" if word == "FOR" else word for word in keywords if word not in ("RANK", "NOT", "BETWEEN")]
        wanted += [
            words for name, words in (("COMPARISON", "a comparison"), ("NUMBER", "a number")) if name in accepted
        ]
        wanted += ["the end"] if "$END" in accepted else []
    expected = f"Expected {', '.join(wanted[:-1])}{' or ' if len(wanted) > 1 else ''}{wanted[-1]}."
    if "_PREDICT" in accepted:
        expected = f"A query looks like this: {_EXAMPLE}"
    if error.token.type == "$END":
        end = len(text.rstrip())
        return QueryError(f"The query ends too soon. {expected}", text, Span(end, end + 1))
    hint = nearest(error.token, [*keywords, *(UNITS if "UNIT" in accepted else ())])
    advice = hint if hint.startswith("Did") else expected
    return QueryError(f"{str(error.token)!r} was not expected here. {advice}", text, _word(error.token).span)


def _span(meta: Meta) -> Span:
    return Span(meta.start_pos, meta.end_pos)


def _word(token: Token) -> Word:
    text = str(token)
    if token.type in ("TEXT", "QUOTED"):
        text = text[1:-1].replace(2 * text[0], text[0])
    return Word(Span(token.start_pos or 0, token.end_pos or 0), text)


def _negated_if(negated: bool | None, test: Operator) -> Operator:
    return Operator(test.span, "not", (test,)) if negated else test


@v_args(meta=True, inline=True)
class _Builder(Transformer[Token, Any]):
    """A method for each rule of the grammar."""

    def ranking(self, meta: Meta, _: Token, number: Token) -> Word:
        return _word(number)

    def any_of(self, meta: Meta, *operands: Expression) -> Operator:
        return Operator(_span(meta), "or", operands)

    def all_of(self, meta: Meta, *operands: Expression) -> Operator:
        return Operator(_span(meta), "and", operands)

    def opposite(self, meta: Meta, operand: Expression) -> Operator:
        return Operator(_span(meta), "not", (operand,))

    def negated(self, meta: Meta) -> bool:
        return True

    def binary(self, meta: Meta, left: Expression, sign: Token, right: Expression) -> Operator:
        return Operator(_span(meta), _SPELLINGS.get(sign, str(sign)), (left, right))

    def among(self, meta: Meta, value: Expression, negated: bool | None, *choices: Expression) -> Operator:
        return _negated_if(negated, Operator(_span(meta), "in", (value, *choices)))

    def between(
        self, meta: Meta, value: Expression, negated: bool | None, low: Expression, high: Expression
    ) -> Operator:
        span = _span(meta)
        bounds = Operator(span, ">=", (value, low)), Operator(span, "<=", (value, high))
        return _negated_if(negated, Operator(span, "and", bounds))

    def is_null(self, meta: Meta, value: Expression, negated: bool | None, _: Token) -> Operator:
        return _negated_if(negated, Operator(_span(meta), "is null", (value,)))

    def minus(self, meta: Meta, _: Token, operand: Expression) -> Expression:
        span = _span(meta)
        if isinstance(operand, Literal) and operand.kind == "number" and not operand.text.startswith("-"):
            return Literal(span, f"-{operand.text}", "number", operand.unit)
        return Operator(span, "*", (Literal(span, "-1", "number"), operand))

    def number(self, meta: Meta, digits: Token, unit: Token | None) -> Literal:
        return Literal(_span(meta), str(digits), "number", None if unit is None else _word(unit))

    def text(self, meta: Meta, token: Token) -> Literal:
        return Literal(_span(meta), _word(token).text, "text")

    def boolean(self, meta: Meta, token: Token) -> Literal:
        return Literal(_span(meta), token.lower(), "boolean")

    def null(self, meta: Meta, token: Token) -> Literal:
        return Literal(_span(meta), str(token), "null")

    def name(self, meta: Meta, *tokens: Token) -> Name:
        is_star = tokens[-1].type == "STAR"
        return Name(_span(meta), tuple(map(_word, tokens[:-1] if is_star else tokens)), is_star)

    def name_or_text(self, meta: Meta, name: Name) -> Expression:
        """Quotes around something with no dot after it make it text, as Kumo's queries have it."""
        first = name.parts[0]
        is_quoted = first.span.end - first.span.start > len(first.text)
        return Literal(name.span, first.text, "text") if is_quoted and first.span == name.span else name

    def bound(self, meta: Meta, minus: Token | None, token: Token) -> Word:
        return Word(_span(meta), f"{minus or ''}{token}")

    def call(
        self,
        meta: Meta,
        function: Token,
        value: Expression,
        condition: Expression | None,
        start: Word | None,
        end: Word | None,
        unit: Token | None,
    ) -> Call:
        return Call(_span(meta), _word(function), value, condition, start, end, None if unit is None else _word(unit))
