"""Keeps the log short, and the store no larger than the rows and versions that a refit needs."""

from propsage.store import segments, sql_log
from propsage.store.log import Store, newest_descriptions


def compact(store: Store) -> None:
    """Do whatever is due, in short transactions. Several servers may do so at once, and any may be killed."""
    with store.reading() as log:
        if log.backlog().unpacked < sql_log.SEGMENT:
            return
    with store.writing() as log:
        if log.backlog().unpacked < sql_log.SEGMENT:  # another server has done it
            return
        log.pack()
        is_sweep_due = log.backlog().is_sweep_due
        if is_sweep_due:
            log.postpone_sweep(log.head().position)  # so that no other server starts one
    if is_sweep_due:
        _sweep(store)


def _sweep(store: Store) -> None:
    """Drop superseded writes. It reads every segment, so the next waits until as many writes again have come."""
    with store.reading() as log:
        keyed = [name for name, table in newest_descriptions(log.tables()).items() if table.schema.key]
        writes = log.packed_writes()
    spare = segments.superseded(writes, keyed)
    for (segment,), own in spare.group_by("segment"):
        with store.writing() as log:
            log.drop(segment, own["position"].to_list())
    with store.writing() as log:
        log.postpone_sweep(writes.height - spare.height)
