"""Logic programs and rules over tables, grounded by SWI-Prolog into ordinary tables."""

from propsage.logic.budget import Budget, choose_budget
from propsage.logic.columns import Setting
from propsage.logic.files import name_files, separate
from propsage.logic.findings import describe_problem, describe_rules
from propsage.logic.program import Problem, Program, extend_problem, note_omissions, read_problem
from propsage.logic.rules import derive, derive_again
from propsage.logic.saving import KeptRules, pack, unpack

__all__ = [
    "Budget",
    "KeptRules",
    "Problem",
    "Program",
    "Setting",
    "choose_budget",
    "derive",
    "derive_again",
    "describe_problem",
    "describe_rules",
    "extend_problem",
    "name_files",
    "note_omissions",
    "pack",
    "read_problem",
    "separate",
    "unpack",
]
