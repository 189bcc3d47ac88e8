"""Logic programs and rules over tables, grounded by SWI-Prolog into ordinary tables."""

from propsage.logic.budget import Budget, choose_budget
from propsage.logic.columns import RuleContext
from propsage.logic.files import list_files, split_programs
from propsage.logic.inspection import describe_problem, describe_rules
from propsage.logic.program import GroundedProblem, Program, extend_problem, note_omissions, read_problem
from propsage.logic.rules import derive, derive_again
from propsage.logic.saving import RulesWithRows, pack, unpack

__all__ = [
    "Budget",
    "GroundedProblem",
    "Program",
    "RuleContext",
    "RulesWithRows",
    "choose_budget",
    "derive",
    "derive_again",
    "describe_problem",
    "describe_rules",
    "extend_problem",
    "list_files",
    "note_omissions",
    "pack",
    "read_problem",
    "split_programs",
    "unpack",
]
