"""A saved copy of the served graph, so that a restart replays only what came after it. It is only ever a short cut."""

import shutil
from contextlib import suppress
from pathlib import Path

from propsage import bundle
from propsage.errors import ModelError
from propsage.live import erasure
from propsage.live.served import ServedModel, State
from propsage.store import Bookmark, Log


class Snapshots:
    """One folder, which holds at most one snapshot."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.position = 0  # of the snapshot, if it is known to be of the served model

    def load(self, model: ServedModel, log: Log) -> State | None:
        """The snapshot, if it is sound, and of this model and this log."""
        with suppress(ModelError):
            graph, about = bundle.load_graph(model.bundle.description.layout, self._folder)
            bookmark = Bookmark.parse(about["bookmark"])
            if about["model"] == model.stamp and log.holds(bookmark):
                return State(model, graph, bookmark)
        return None

    def save(self, state: State) -> None:
        """Save a state whose graph is compacted. A full disk is no error."""
        with suppress(ModelError):
            about = {"model": state.model.stamp, "bookmark": str(state.bookmark)}
            bundle.save_graph(erasure.anonymous(state.graph), about, self._folder)
            self.position = state.bookmark.position

    def discard_before(self, position: float) -> bool:
        """Leave no snapshot from before a position, nor any draft. False if a file cannot go yet."""
        if self.position < position:
            self.position = 0
            shutil.rmtree(self._folder, ignore_errors=True)
            if self._folder.exists():
                return False
        return erasure.remove_leftovers(self._folder)

    def exists(self) -> bool:
        return self._folder.exists()
