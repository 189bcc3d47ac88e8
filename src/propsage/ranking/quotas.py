"""How many candidates each source may give, chosen by how many of the right items each brings for what it adds."""

import numpy as np

from propsage.kernels.candidates import SOURCES
from propsage.ranking.ends import destination
from propsage.ranking.features import Batch
from propsage.ranking.links import Linked
from propsage.ranking.ranker import Ranker, Search

_FEWEST = 8  # from each source, for new entities and items, which a sample may have too few of to judge by
_WORTH_SCORING = 0.0005  # the least chance of being right for which candidates are added


def choose_quotas(search: Search, batch: Batch, linked: Linked, top: int, most: int) -> dict[str, int]:
    """Add the most rewarding run of one source's items, again and again, until examples have `most` on average."""
    sources = _sources(search.ranker)
    proposed = search.propose(batch, dict.fromkeys(sources, most))
    owners = np.arange(len(linked))[:, None].repeat(proposed.shape[1], 1)
    distinct, pairs = np.unique(np.where(proposed < 0, -1, owners << 32 | proposed), return_inverse=True)
    by_source = dict(zip(sources, np.split(pairs.reshape(proposed.shape), len(sources), axis=1), strict=True))
    is_right = linked.hits(distinct >> 32, distinct & 0xFFFF_FFFF)
    worth = np.where(is_right, 1 / np.minimum(linked.truth.lengths, top)[distinct >> 32], 0)
    is_taken = distinct < 0
    quotas = dict.fromkeys(sources, _FEWEST) | {"popular": min(most, top + _FEWEST)}
    while True:
        for source, quota in quotas.items():
            is_taken[by_source[source][:, :quota]] = True
        room = most * len(linked) - np.count_nonzero(is_taken)
        offers = []
        for source, own in by_source.items():
            is_new = ~is_taken[own]
            sizes = is_new.sum(0).cumsum()
            rates = (worth[own] * is_new).sum(0).cumsum() / (sizes + len(linked))
            rates[sizes > room] = 0
            offers.append((float(rates.max()), source, int(rates.argmax()) + 1))
        rate, source, quota = max(offers)
        if rate < _WORTH_SCORING / np.minimum(linked.truth.lengths, top).mean():
            return quotas
        quotas[source] = quota


def _sources(ranker: Ranker) -> list[str]:
    """Those that have anything to go by, in the order of SOURCES."""
    reading = ranker.plan.reading
    has_history = reading.entity is not None
    has_one_table = has_history and destination(ranker.layout, reading.table, reading.entity or ()) == reading.items
    can_serve = {
        "frequent": has_history,
        "recent": has_history and reading.is_dated,
        "reverse": has_one_table,
        "next": has_history and reading.is_dated,
        "contacts": has_one_table,
        "context": bool(reading.contexts),
        "paths": has_history,
        "similar": bool(reading.traits),
        "similar and new": bool(reading.traits),
        "newest": ranker.has_rows,
    }
    return [source for source in SOURCES if can_serve.get(source, True)]
