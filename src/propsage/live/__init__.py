"""A model whose graph follows a store: rows are checked, scored, stored durably, and erased when they are deleted."""

from propsage.live.answering import Answer
from propsage.live.locations import locate
from propsage.live.replay import replay_store
from propsage.live.scoring import score_type
from propsage.live.served import NO_RULES, ServedModel, State, load_model
from propsage.live.service import Live, Removal, ServerLive, WhenDown
from propsage.live.tracking import Performance

__all__ = [
    "NO_RULES",
    "Answer",
    "Live",
    "Performance",
    "Removal",
    "ServedModel",
    "ServerLive",
    "State",
    "WhenDown",
    "load_model",
    "locate",
    "replay_store",
    "score_type",
]
