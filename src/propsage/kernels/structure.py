"""Runs every search for each example."""

from numpy import ndarray

from propsage.kernels.closing import count_closing_paths, find_newest_path
from propsage.kernels.launch import kernel
from propsage.kernels.moves import Asker, View, clear
from propsage.kernels.rings import measure_labels, measure_ring
from propsage.kernels.rows import row_of
from propsage.kernels.searches import CLOSING, ITSELF, RING, Scratch, Searches
from propsage.kernels.visibility import direct_limit, link_is_shown, version_in_force


@kernel
def _find_ends(view: View, asker: Asker, links: ndarray, ends: ndarray) -> None:
    """Fill `ends` with the parent by each link, or -1. A single end is written twice, as the start and the goal."""
    rows, row = row_of(view.graph, version_in_force(view.graph, asker.example, asker.now))
    offsets, slots, parents = rows.links
    for number in range(len(links)):
        ends[number] = asker.example if links[number] == ITSELF else -1
        for at in range(offsets[row], offsets[row + 1]):
            if slots[at] == links[number] and link_is_shown(view.rule, view.graph, slots[at], parents[at], asker.now):
                ends[number] = parents[at]
    if len(links) == 1:
        ends[1] = ends[0]


@kernel
def search_examples(
    view: View, searches: Searches, examples: ndarray, nows: ndarray, scratch: Scratch, out: ndarray
) -> None:
    """Write out[example, search, result], which is NaN to begin with."""
    for item in range(len(examples)):
        asker = Asker(examples[item], nows[item], direct_limit(view.rule, view.graph, examples[item], nows[item]))
        for at in range(len(searches.kind)):
            results = out[item, at]
            _find_ends(view, asker, searches.ends[at, : searches.end_count[at]], scratch.ends)
            clear(scratch.places)
            if searches.kind[at] == RING:
                size = measure_ring(view, asker, searches, at, scratch, results)
                if size and searches.labelled[at]:
                    measure_labels(view, asker, searches.moves[at, 1], size, scratch, results)
            elif min(scratch.ends[0], scratch.ends[1]) < 0:
                continue
            elif searches.kind[at] == CLOSING:
                count_closing_paths(view, asker, searches, at, scratch, results)
            else:
                find_newest_path(view, asker, searches, at, scratch, results)
