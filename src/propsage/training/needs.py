"""What a large fit will take of memory and disk, worked out before the graph is built."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.errors import DataError
from propsage.progress import Watcher
from propsage.training.job import Job

_WORTH_CHECKING = 20_000_000  # values
_GB = 1e9


@dataclass(frozen=True)
class Needs:
    """A graph's size, and the bytes that it takes.

    Those on disk follow from the graph's arrays. Those of memory were measured with `benchmarks/paper_size.py`.
    """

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
    """Count a job's graph from its frames, without building it."""
    nodes = links = cells = 0
    implied_rows: dict[str, int] = {}  # of the tables that are made from an id column's values
    for name, table in job.problem.schema.tables.items():
        frame = job.problem.frames[name]
        nodes += frame.height
        columns = sum(kind != "ignore" for kind in table.columns.values())
        calendar_columns = 3 if table.time else 0
        cells += frame.height * (columns + calendar_columns)
        for link in table.links:
            keys = values.link_values(frame, link, table.formats.get(link.columns[0]))[1][link.columns[0]]
            links += keys.count()
            if link.table not in job.problem.schema.tables:
                distinct = keys.to_frame().select(pl.first().to_physical().approx_n_unique()).item()
                implied_rows[link.table] = max(implied_rows.get(link.table, 0), distinct)
    examples = job.problem.labelled[job.problem.question.column].count()
    return Needs(nodes + sum(implied_rows.values()), links, cells, examples)


def check_needs(job: Job, watcher: Watcher) -> None:
    """Say what a large fit needs, or refuse it if the machine lacks that.

    The model is taken to go beside its checkpoints, as it does from the command line.
    """
    if sum(frame.height * frame.width for frame in job.problem.frames.values()) < _WORTH_CHECKING:
        return
    needs = estimate(job)
    folder, free = spool.free_space()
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
        room = shutil.disk_usage(beside).free
        if beside.stat().st_dev == Path(folder).stat().st_dev:
            room -= needs.temporary
        if needs.model > room:
            raise DataError(f"{text}. {beside} would have {room / _GB:.1f} GB free for it. Make room there.")
    watcher.stage(text)


def _memory() -> float:
    """The machine's bytes of memory, or a container's limit. It is infinite where neither can be read."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
