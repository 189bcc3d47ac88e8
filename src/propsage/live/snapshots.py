"""A saved copy of the served graph. Servers map it, so that they share its pages and a restart replays only the rest.

It is only ever a short cut, and may be deleted.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from propsage import bundle
from propsage.errors import ModelError
from propsage.graph import Graph
from propsage.live import erasure
from propsage.live.served import ServedModel, State
from propsage.store import Bookmark, Log


class Snapshots:
    """One folder, which holds at most one snapshot. With `is_shared`, other processes may use it too."""

    def __init__(self, folder: Path, *, is_shared: bool) -> None:
        self.position = 0  # of the snapshot, if it is known to be of the served model
        self._folder = folder
        self._lock = FileLock(folder.with_name(f"{folder.name}.lock")) if is_shared else None
        self._seen: object = None  # the folder's stamp when it was last read

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep the other processes from their slow work, so that one does it and the rest take up the result."""
        with ExitStack() as stack:
            if self._lock is not None:
                with suppress(OSError):  # nothing can be saved there either
                    stack.enter_context(self._lock)
            yield

    def has_changed(self) -> bool:
        return bundle.read_stamp(self._folder) != self._seen

    def load(self, model: ServedModel, log: Log) -> State | None:
        """The snapshot, if it is sound, and of this model and this log."""
        graph, bookmark = self._read(model)
        if graph is None or not log.holds(bookmark):
            self.position = 0
            return None
        return State(model, graph, bookmark)

    def save(self, state: State) -> Graph:
        """Save a state whose graph is compacted, and give that graph as it is mapped. A full disk is no error."""
        try:
            about = {"model": state.model.stamp, "bookmark": str(state.bookmark)}
            bundle.save_graph(erasure.anonymous(state.graph), about, self._folder)
        except ModelError:
            return state.graph
        graph, bookmark = self._read(state.model)
        return graph if graph is not None and bookmark == state.bookmark else state.graph

    def discard_before(self, position: int) -> bool:
        """Leave no snapshot from before a position, nor any draft. False if a file cannot go yet."""
        if self.position < position:
            self.position = 0
            shutil.rmtree(self._folder, ignore_errors=True)
            if self._folder.exists():
                return False
        return erasure.remove_leftovers(self._folder)

    def _read(self, model: ServedModel) -> tuple[Graph | None, Bookmark]:
        self._seen = bundle.read_stamp(self._folder)
        self.position = 0
        with suppress(ModelError):
            graph, about = bundle.load_graph(model.bundle.description.layout, self._folder)
            if about["model"] == model.stamp:
                bookmark = Bookmark.parse(about["bookmark"])
                self.position = bookmark.position
                return graph, bookmark
        return None, Bookmark()
