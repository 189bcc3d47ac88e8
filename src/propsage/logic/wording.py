"""The sentences for the codes that the Prolog side reports."""

from typing import Literal

from propsage.logic.budget import Budget

# Why reading stopped.
STOPS = {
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
    "bias": ("dropped", "answer set rules and constraints are not read"),
    "target_rule": ("dropped", "the rules for the target, {subject}, are not used"),
    "undefined": ("warning", "called but never defined, and so empty: {subject}"),
    "mistyped": ("warning", "some calls met a value of the wrong type, and count as false: {subject}"),
    "growing": ("warning", "grounded for the constants that three rounds of rules reach, and no further: {subject}"),
    "precomputed": (
        "guessed",
        "stated facts stand in for slow rules, which run only for subjects with none: {subject}",
    ),
}

# Why a predicate is left out, while the rest go on.
LEFT = {
    "ignored": "is ignored",
    "undefined": "is declared but never defined, and so is empty",
    "builtin": "is built in. The model reads numbers and lists directly",
    "unbound": "needs an argument to be given, and the values to try are unknown. A mode with types would name them",
    "error": "raised {subject} when called for all its answers",
}

# Why a predicate stops the job.
_RAISE = "If it is finite, raise that with --budget {}=N"
FAILED = {
    "seconds": "was still being grounded after {budget.seconds:g} seconds. " + _RAISE.format("seconds"),
    "unreached": "was not reached within {budget.seconds:g} seconds. Raise that with --budget seconds=N",
    "facts": "takes the program past {budget.facts:,} facts. " + _RAISE.format("facts"),
    "memory": "needs more than its share of {budget.gigabytes:g} GB. " + _RAISE.format("gigabytes"),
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


def explain(sentence: str, subject: str, budget: Budget) -> str:
    return sentence.format(subject=subject, budget=budget)
