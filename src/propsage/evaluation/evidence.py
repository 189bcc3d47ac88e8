"""What one example's inputs were, in words, to quote beside its reasons."""

from collections.abc import Iterator

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.bundle import Description
from propsage.errors import plural
from propsage.evaluation.topics import Topics, split_path
from propsage.features import Encoder
from propsage.graph import Graph
from propsage.kernels.series import CELL, MOST_COMPARED
from propsage.kernels.visibility import TIMELESS
from propsage.kernels.windows import MEAN, ROWS
from propsage.sampling import Examples, Scope, expand
from propsage.trees import Source
from propsage.trees.windows import WINDOWS, WindowSummaries

_PARENTS = Scope(hops=3, whole_graph=False, fanout=(1,), budget=64)
_NEWEST_WINDOW = 1  # the last 4 rows
_QUOTED_WINDOW = 2  # the last 16
_MOST_TOKENS = 8
_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


def find_evidence(description: Description, graph: Graph, example: Examples) -> dict[str, str]:
    """By the name of a topic, for those that have a value to quote."""
    topics = Topics(description)
    found = (*_of_single_rows(description, graph, example), *_of_windows(description, graph, example))
    evidence: dict[str, list[str]] = {}
    for source, text in found:
        evidence.setdefault(topics.of(source).name, []).append(text)
    return {name: ", ".join(texts[:3]) for name, texts in evidence.items()}


def _of_single_rows(description: Description, graph: Graph, example: Examples) -> Iterator[tuple[Source, str]]:
    """The columns and ages of the example's row, its parents' and theirs."""
    near = expand(graph, example, description.visibility.without_categories, _PARENTS)
    rows = graph.reader(graph.versions_at(near.nodes, near.nows)).rows()
    paths: dict[int, tuple[int, ...]] = {0: ()}
    for target, source, relation in zip(
        near.edges.rows.tolist(), near.edges.slots.tolist(), near.edges.values.tolist(), strict=True
    ):
        paths.setdefault(source, (*paths[target], relation))
    now = int(example.times[0])
    for place, path in paths.items():
        if split_path(description.layout, path)[1] or not near.visible[place] or rows.stub[place]:
            continue
        table = int(rows.table[place])
        time = int(rows.time[place])
        if place and max(abs(time), abs(now)) < TIMELESS:
            yield Source(table, None, path, is_age=True), description.spell_span(now - time)
        cells = rows["cells"].take(np.array([place]))
        for encoder in description.encoding.encoders:
            if encoder.table == table:
                yield Source(table, encoder.column, path), _spell_value(description, encoder, cells, time, now)


def _spell_value(description: Description, encoder: Encoder, cells: Ragged, time: int, now: int) -> str:
    if encoder.first in cells.slots:
        return "empty" if encoder.fill is None else "empty, and taken to be typical"
    cells = cells.filter((cells.slots > encoder.first) & (cells.slots < encoder.slots.stop))
    if encoder.kind == "boolean":
        return "true" if len(cells.slots) else "false"
    if encoder.kind == "vector":
        return plural(encoder.size - 1, "number")
    if encoder.kind == "number":
        value = float(cells.values[0])
        return (
            "{:02}:{:02}".format(*divmod(int(value * 60 + 1e-6), 60)) if encoder.calendar else _spell_number(value, 6)
        )
    if encoder.kind == "date":
        date = int(cells.values[0])
        if not description.encoding.dated:
            return description.spell_moment(date)
        return "empty" if date > now else description.spell_span((time if abs(time) < TIMELESS else now) - date)
    known = [encoder.vocabulary[slot - encoder.first - 2] for slot in cells.slots if slot > encoder.first + 1]
    tokens = [_WEEKDAYS[int(token)] for token in known] if encoder.calendar else known
    rare = ["something rare"] if len(known) < len(cells.slots) else []
    return ", ".join([*tokens, *rare][:_MOST_TOKENS]) or "nothing"


def _spell_number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def _of_windows(description: Description, graph: Graph, example: Examples) -> Iterator[tuple[Source, str]]:
    """How many rows each relation has and how recent they are, and the means and distinct parents of the newest."""
    (windows,) = (part for part in description.summarizer.parts if isinstance(part, WindowSummaries))
    layout = description.layout
    count = 0
    for summary, source, value in zip(
        windows.summaries, windows.sources, windows.summarize(graph, example)[0].tolist(), strict=True
    ):
        block = windows.blocks[summary.block]
        is_plain = block.relation >= 0 and not block.far and len(split_path(layout, source.path)[1]) == 1
        if not is_plain or np.isnan(value) or block.relation in layout.category_relations:
            continue
        measure = summary.measure
        is_ordered = windows.is_ordered(block.table)
        if measure.statistic == ROWS:
            count = int(value)
            yield source, plural(count, "row") if count else "none"
        elif count and source.is_age and summary.window == _NEWEST_WINDOW:
            newest = f"the last {min(count, WINDOWS[_NEWEST_WINDOW])} in" if count > 1 else "in"
            yield source, f"{newest} the past {description.spell_span(value * description.encoding.tick)}"
        elif count and summary.statistic == measure.statistic and (summary.window == _QUOTED_WINDOW or not is_ordered):
            most = WINDOWS[_QUOTED_WINDOW] if is_ordered else MOST_COMPARED
            among = f" in {'the last ' if is_ordered else ''}{most}" if count > most else ""
            if measure.kind == "distinct parents":
                yield source, f"{value:.0f} distinct{among}"
            elif measure.kind == "label" and description.task.kind == "binary":
                yield source, f"{value:.0%} of those known are yes{among}"
            elif measure.series == CELL and measure.statistic == MEAN:
                yield source, f"a mean of {_spell_number(value, 4)}{among if is_ordered else ''}"
