"""A comparison of two models, as text."""

from typing import TYPE_CHECKING

from propsage.errors import plural
from propsage.report.summary import METRIC_NAMES, aligned, spell_metric

if TYPE_CHECKING:
    from propsage.bundle import ChangedDecisions, Comparison

_VERDICTS = {
    "better": "This model is better",
    "worse": "This model is worse",
    "unclear": "Neither model is clearly better",
}


def comparison_lines(comparison: "Comparison", other: str) -> list[str]:
    """Each metric's difference, the headline's by period and slice, the decisions that change, and the verdict."""
    interval = f"95% interval, by {comparison.resampled}" if comparison.resampled else "95% interval"
    rows = [["", "this model", "the other", "difference", interval]]
    for name, value in comparison.metrics.items():
        cells = _cells(value, comparison.other.get(name), comparison.intervals.get(name), name)
        rows.append([METRIC_NAMES[name], *cells])
    lines = [f"Against {other}, on {plural(comparison.rows, 'row')}:", *aligned(rows)]

    metric, own, theirs, difference, ends = rows[1]
    if comparison.slices:
        rows = [[metric, "rows", *rows[0][1:]]]
        rows += [[one.name, f"{one.rows:,}", *_cells(one.score, one.other, one.interval)] for one in comparison.slices]
        lines += ["", *aligned(rows)]
    lines += ["", *([_decisions(comparison.decisions, comparison.rows)] if comparison.decisions else [])]
    certainty = f"95% interval {ends}" if comparison.intervals else "there are too few rows for an interval"
    verdict = _VERDICTS[comparison.verdict]
    return [*lines, f"{verdict}: {metric} {own} against {theirs}, a difference of {difference} ({certainty})."]


def _cells(own: float | None, other: float | None, interval: tuple[float, float] | None, metric: str = "") -> list[str]:
    difference = "-" if own is None or other is None else _signed(own - other)
    ends = " to ".join(map(_signed, interval or ())) or "-"
    return [spell_metric(own, metric), spell_metric(other, metric), difference, ends]


def _signed(value: float) -> str:
    """A small value gets a digit more, so that the end of an interval is not mistaken for zero."""
    return f"{value:+.3f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:+.1g}"


def _decisions(decisions: "ChangedDecisions", rows: int) -> str:
    if not decisions.changed:
        return "No decision changes."
    text = f"{plural(decisions.changed, 'decision changes', 'decisions change')} ({decisions.changed / rows:.1%})"
    if decisions.now_yes is not None:
        text += f": {decisions.now_yes:,} from no to yes, and {decisions.changed - decisions.now_yes:,} from yes to no"
    return f"{text}. This model is right in {decisions.now_right:,} of them, and the other in {decisions.now_wrong:,}."
