"""What a model is asked. Each kind of question is one module, with a subclass of `Question` that `KINDS` lists."""

from propsage.questions.arguments import name_of, read_dates, read_examples
from propsage.questions.base import Question
from propsage.questions.column import ColumnQuestion
from propsage.questions.examples import TEST, VALIDATION, Labelled, examples_of, read_split
from propsage.questions.keys import NODE, keyed_nodes, known_keys
from propsage.questions.labels_file import ExamplesQuestion, LabelsQuestion, labels_question
from propsage.questions.program import ConstantsQuestion, TuplesQuestion, program_question
from propsage.questions.query import ExpressionQuestion, ForecastQuestion
from propsage.questions.ranking import LinkQuestion, RankingQuestion
from propsage.questions.ranking_queries import MissingLinks, WindowRanking
from propsage.questions.requests import Asked, Remembered, Request, Shortlist, already_received

KINDS: dict[str, type[Question]] = {
    question.kind: question
    for question in (
        ColumnQuestion,
        LabelsQuestion,
        ExamplesQuestion,
        ConstantsQuestion,
        TuplesQuestion,
        ForecastQuestion,
        ExpressionQuestion,
        LinkQuestion,
        WindowRanking,
        MissingLinks,
    )
}

__all__ = [
    "KINDS",
    "NODE",
    "TEST",
    "VALIDATION",
    "Asked",
    "ColumnQuestion",
    "ExamplesQuestion",
    "ExpressionQuestion",
    "ForecastQuestion",
    "Labelled",
    "LabelsQuestion",
    "LinkQuestion",
    "MissingLinks",
    "Question",
    "RankingQuestion",
    "Remembered",
    "Request",
    "Shortlist",
    "WindowRanking",
    "already_received",
    "examples_of",
    "keyed_nodes",
    "known_keys",
    "labels_question",
    "name_of",
    "program_question",
    "read_dates",
    "read_examples",
    "read_split",
]
