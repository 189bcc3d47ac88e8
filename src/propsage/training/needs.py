"""What a large fit will take of memory and disk, worked out before the graph is built."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from propsage.arrays import spool
from propsage.errors import DataError
from propsage.progress import Watcher
from propsage.training.job import Job

_WORTH_CHECKING = 20_000_000  # values
_GB = 1e9


@dataclass(frozen=True)
class Needs:
    """The bytes for each thing follow from the graph's arrays, and those of memory from `benchmarks/paper_size.py`."""

    nodes: int
    links: int
    cells: int
    examples: int

    @property
    def model(self) -> int:
        return 116 * self.nodes + 20 * self.links + 12 * self.cells + 16 * self.examples

    @property
    def temporary(self) -> int:
        return self.model + 8 * self.links

    @property
    def memory(self) -> int:
        return 10**9 + 65 * self.nodes + 100 * self.examples


def estimate(job: Job) -> Needs:
    nodes = links = cells = 0
    made: dict[str, int] = {}
    for name, table in job.problem.schema.tables.items():
        frame = job.problem.frames[name]
        nodes += frame.height
        cells += frame.height * (sum(kind != "ignore" for kind in table.columns.values()) + 3 * bool(table.time))
        for link in table.links:
            links += frame[link.columns[0]].count()
            if link.table not in job.problem.schema.tables:
                distinct = frame.select(pl.col(link.columns[0]).to_physical().approx_n_unique()).item()
                made[link.table] = max(made.get(link.table, 0), distinct)
    return Needs(nodes + sum(made.values()), links, cells, job.problem.labelled[job.problem.question.column].count())


def check_needs(job: Job, watcher: Watcher) -> None:
    """The model is taken to go beside its checkpoints, as it does from the command line."""
    if sum(frame.height * frame.width for frame in job.problem.frames.values()) < _WORTH_CHECKING:
        return
    needs, (folder, free) = estimate(job), spool.free_space()
    text = (
        f"About {needs.nodes:,} nodes and {needs.links:,} links need {needs.memory / _GB:.1f} GB of memory, "
        f"{needs.temporary / _GB:.1f} GB of temporary files in {folder}, and {needs.model / _GB:.1f} GB for the model"
    )
    if needs.nodes >= 2**31:
        raise DataError(f"{text}. The limit is 2^31 nodes, so leave out older rows or some tables.")
    if needs.memory > (memory := _memory()):
        raise DataError(f"{text}. There are {memory / _GB:.1f} GB of memory, so use a larger machine or fewer rows.")
    if needs.temporary > free:
        raise DataError(f"{text}. {folder} has {free / _GB:.1f} GB free. Make room, or name another folder in TMPDIR.")
    if job.checkpoints:
        beside = next(parent for parent in job.checkpoints.resolve().parents if parent.exists())
        room = shutil.disk_usage(beside).free - needs.temporary * (beside.stat().st_dev == Path(folder).stat().st_dev)
        if needs.model > room:
            raise DataError(f"{text}. {beside} would have {room / _GB:.1f} GB free for it. Make room there.")
    watcher.stage(text)


def _memory() -> float:
    """The machine's, or a container's limit."""
    found = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        found.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(found)
