"""A model whose graph follows a store: rows are checked, scored, stored durably, and erased when they are deleted."""

from propsage.live.replay import replay_store
from propsage.live.scoring import score_type
from propsage.live.served import ServedModel, State
from propsage.live.service import Answer, Live, Removal
from propsage.live.tracking import Performance

__all__ = ["Answer", "Live", "Performance", "Removal", "ServedModel", "State", "replay_store", "score_type"]
