"""The sentences for the codes that the Prolog side reports."""

import math
from collections.abc import Sequence
from typing import Literal

from propsage.errors import argument
from propsage.logic.budget import Budget

_MOST_LISTED = 12

# Why reading stopped.
_STOPS = {
    "syntax": "has a syntax error: {subject}",
    "nested": "has a term that is too large or too deeply nested to read",
    "malformed": "has {subject}, which is not a fact, a rule or a directive that propsage knows",
    "unsigned": "has {subject}. Write each example as pos(...) or neg(...)",
    "open_example": "has the example {subject}. An example is one atom with arguments and no variables",
    "other_target": "has an example of {subject}. A model has one target",
    "leaking": "has a leak: {subject}, and so reads the labels. Remove that rule",
    "redefined": "defines {subject}, which stands for a table or its column. Choose another name",
}

NOTES: dict[str, tuple[Literal["guessed", "dropped", "warning"], str]] = {
    "directive": ("warning", "directives are never run: {subject}"),
    "classes": ("guessed", "each example is taken as a negative one of the other classes in {subject}"),
    "bias": ("dropped", "answer set rules and constraints are not read"),
    "target_rule": ("dropped", "the rules for the target, {subject}, are not used"),
    "undefined": ("warning", "called but never defined, and so empty: {subject}"),
    "mistyped": (
        "warning",
        "calls that met the wrong type or divided by zero count as false: {subject}",
    ),
    "growing": ("warning", "grounded for the constants that three rounds of rules reach, and no further: {subject}"),
    "precomputed": (
        "guessed",
        "stated facts stand in for slow rules, which run only for subjects with none: {subject}",
    ),
}

# Why a predicate is left out, while the rest go on.
_LEFT_OUT = {
    "ignored": "is ignored",
    "undefined": "is declared but never defined, and so is empty",
    "builtin": "is built in. The model reads numbers and lists directly",
    "unbound": "needs an argument to be given, and the values to try are unknown. A mode with types would name them",
    "error": "raised {subject} when called for all its answers",
}

# Why a predicate stops the job.
_FAILURES = {
    "seconds": "was still being grounded after {budget.seconds:g} seconds. If it is finite, raise that with {option}",
    "unreached": "was not reached within {budget.seconds:g} seconds. Raise that with {option}",
    "facts": "takes the program past {budget.facts:,} facts. If it is finite, raise that with {option}",
    "memory": "needs more than its share of {budget.gigabytes:g} GB. If it is finite, raise that with {option}",
    "endless": "builds ever larger terms. Bound its recursion, or give it a mode with an input",
    "error": "raised {subject}",
    "unsafe": "calls {subject}, which is never run: a rule may only compute its answers from the program",
    "leak": "calls {subject}, and so reads the labels. Remove that rule",
    "label": "calls {subject}, and so reads labels that may not be known yet. Remove that rule",
    "ignored": "calls {subject}, and that column is ignored",
    "hidden": "reaches {subject} through a goal that it builds. Call it by name",
    "untimely": (
        "uses {subject} where a later row could change its answer. Rules over dated rows may join and compare them, "
        "but not negate, count, collect or cut"
    ),
}
_LIMITS = {"seconds": "seconds", "unreached": "seconds", "facts": "facts", "memory": "gigabytes"}


def why_stopped(code: str, subject: str) -> str:
    if code == "syntax":  # SWI-Prolog names these as in operator_expected
        subject = subject.replace("_", " ")
    return _STOPS[code].format(subject=subject)


def why_left_out(code: str, subject: str) -> str:
    return _LEFT_OUT[code].format(subject=subject)


def why_failed(code: str, subject: str, budget: Budget) -> str:
    option = ""
    if limit := _LIMITS.get(code):
        option = argument("budget", {limit: math.ceil(10 * getattr(budget, limit))})
    return _FAILURES[code].format(subject=subject, budget=budget, option=option)


def listing(names: Sequence[str]) -> str:
    """The first few names, and a count of the rest.

    >>> listing(list("abcdefghijklmn"))
    'a, b, c, d, e, f, g, h, i, j, k, l and 2 more'
    """
    shown = ", ".join(names[:_MOST_LISTED])
    return f"{shown} and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else shown
