"""The report's line charts, laid out for an SVG template: round ticks, and points in pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from propsage.bundle import Report

Points = Sequence[tuple[float, float]]

# The plot's edges, in the picture's own units.
LEFT, RIGHT, TOP, BOTTOM = 56, 324, 12, 212
_MOST_STEPS = 5  # between ticks


class Tick(NamedTuple):
    at: float
    text: str


class Line(NamedTuple):
    name: str
    points: Points
    is_marked: bool = False  # each point is a measurement of its own, and gets a dot


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    caption: str
    across: str
    up: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]  # in pixels. The first is the one that matters


def round_ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from at most `low` to at least `high`.

    >>> round_ticks(0, 0.83)
    [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
    >>> round_ticks(1, 3, whole=True)
    [1.0, 2.0, 3.0]
    """
    if high - low <= 1e-9 * abs(high):
        high = low + (1 if whole else abs(low) / 10 or 1)
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * _MOST_STEPS >= (high - low) * (1 - 1e-9))
    step = max(step, 1.0) if whole else step
    steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return [float(f"{count * step:.12g}") for count in steps]


def _spell_tick(value: float, *, percent: bool) -> str:
    if percent:
        return f"{value * 100:.4g}%"
    size, suffix = next((pair for pair in ((1e9, "bn"), (1e6, "m"), (1e4, "k")) if abs(value) >= pair[0]), (1, ""))
    return f"{value / (1e3 if suffix == 'k' else size):.5g}{suffix}"


def _chart(
    title: str, caption: str, names: tuple[str, str], lines: list[Line], *, percent: bool = True, whole: bool = False
) -> Chart:
    """Axes of shares start from zero. `whole` says that the values across are whole numbers."""
    axes = []
    for axis, (start, end) in enumerate(((LEFT, RIGHT), (BOTTOM, TOP))):
        values = [point[axis] for line in lines for point in line.points]
        ticks = round_ticks(0 if percent else min(values), max(values), whole=whole and not axis)
        scale = (end - start) / (ticks[-1] - ticks[0])
        axes.append((ticks, scale, start - scale * ticks[0]))

    def place(axis: int, value: float) -> float:
        _, scale, shift = axes[axis]
        return round(shift + scale * value, 1)

    x_ticks, y_ticks = (
        [Tick(place(axis, tick), _spell_tick(tick, percent=percent)) for tick in axes[axis][0]] for axis in (0, 1)
    )
    placed = [line._replace(points=[(place(0, x), place(1, y)) for x, y in line.points]) for line in lines]
    return Chart(
        title=title, caption=caption, across=names[0], up=names[1], x_ticks=x_ticks, y_ticks=y_ticks, lines=placed
    )


def charts_of(report: Report) -> Iterator[Chart]:
    """Those that the report has the figures for. All are of the validation rows."""
    validation = report.validation
    if validation.positives and validation.thresholds:
        gains = [(cut.flagged / validation.rows, cut.caught / validation.positives) for cut in validation.thresholds]
        lines = [Line("model", [(0, 0), *gains]), Line("chance", [(0, 0), (1, 1)])]
        caption = "The share of yes that is found by reviewing the highest scores first."
        yield _chart("Gains", caption, ("rows reviewed", "yes found"), lines)
    if report.study and (curve := report.study.precision_recall):
        rate = validation.baseline["average_precision"] or 0
        lines = [Line("model", curve), Line("chance", [(0, rate), (1, rate)])]
        caption = "How many flags are right, as the threshold falls and more of the yes are found."
        yield _chart("Precision and recall", caption, ("recall", "precision"), lines)
    if report.study and (bins := report.study.calibration):
        is_number = report.task == "regression"
        ends = (min(map(min, bins)) if is_number else 0), max(map(max, bins))
        lines = [Line("model", bins, is_marked=True), Line("ideal", [(end, end) for end in ends])]
        names = ("mean prediction", "mean of the true values") if is_number else ("mean probability", "share of yes")
        caption = "Each dot is a group of rows with similar scores. On the line, the scores are right on average."
        yield _chart("Calibration", caption, names, lines, percent=not is_number)
    networks_share = 1 - (report.trees.share if report.trees else 0)
    for run in report.networks:
        if run.share * networks_share and len(run.epochs) > 1:
            lines = [
                Line("validation", [(epoch.number, epoch.validation_loss) for epoch in run.epochs]),
                Line("training", [(epoch.number, epoch.loss) for epoch in run.epochs if math.isfinite(epoch.loss)]),
            ]
            caption = f"The network was kept as it was at epoch {run.best_epoch}."
            yield _chart(
                f"Learning {run.name}" if len(report.networks) > 1 else "Learning",
                caption,
                ("epoch", "loss"),
                lines,
                percent=False,
                whole=True,
            )
