"""Ranks items for an entity or a row: a few candidates from several sources, and the features that trees order them by.

Nothing here is learned for one node, so new entities and new items are ranked from their columns and first links.
"""

from propsage.ranking.drawing import Draw
from propsage.ranking.links import Linked, Split
from propsage.ranking.plan import RankerPlan, Reading
from propsage.ranking.ranker import Ranker, Search

__all__ = ["Draw", "Linked", "Ranker", "RankerPlan", "Reading", "Search", "Split"]
