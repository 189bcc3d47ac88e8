"""The description of a model that ranks."""

from dataclasses import dataclass
from functools import cached_property

from propsage.bundle.records import Bundle, Description
from propsage.questions import RankingQuestion
from propsage.ranking import Ranker, RankerPlan


@dataclass(frozen=True, kw_only=True)
class RankerDescription(Description):
    """Such a model has trees alone, which read the features of pairs and no summaries."""

    question: RankingQuestion
    plan: RankerPlan

    @cached_property
    def ranker(self) -> Ranker:
        has_rows = self.question.items in self.schema.tables
        return Ranker(self.plan, self.layout, self.encoding, has_rows, self.question.weigh)


def describe_ranker(bundle: Bundle) -> RankerDescription:
    """The description of a bundle that is known to rank."""
    assert isinstance(bundle.description, RankerDescription)
    return bundle.description
